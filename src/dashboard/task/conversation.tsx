import type { VNode } from "preact";
import { useEffect, useRef, useState } from "preact/hooks";
import type { ConversationHistory, PromptWithResult, ReviewItem } from "../../contract/public/dashboard-api.js";
import { BranchActions } from "../actions/branches.js";
import { CancelTaskButton } from "../actions/cancel.js";
import { FollowUpButton, RetryTaskButton } from "../actions/follow-up.js";
import { ChangeCounts, PullRequestLink } from "../components/badges-and-links.js";
import { Card, NameValueList, Note, Warnings, WhenLoaded } from "../components/layout.js";
import { ReviewItemStatus } from "../components/review-item-status.js";
import { escapeInvisible, formatCost, formatCount, pluralize } from "../data/format.js";
import { isOnLine, type LineComment } from "../data/line-comments.js";
import { linkTo, linkToTaskOrBatch } from "../data/route.js";
import { useWorkStatus } from "../data/use-work-status.js";
import { DiffView } from "./diff.js";
import type { EditableLineComments } from "./diff-lines.js";
import { PromptCard } from "./prompt-card.js";

function useComments(): EditableLineComments & { clear(): void } {
  const [list, setList] = useState<LineComment[]>([]);
  useEffect(() => {
    const warn = (event: Event): void => event.preventDefault();
    if (list.length > 0) addEventListener("beforeunload", warn);
    return (): void => removeEventListener("beforeunload", warn);
  }, [list.length > 0]);
  const set = (comment: LineComment): void =>
    setList((all) => [
      ...all.filter((each) => !isOnLine(each, comment.path, comment.line)),
      ...(comment.text ? [comment] : []),
    ]);
  return { list, set, clear: (): void => setList([]) };
}

function TaskFacts({ story, item }: { story: ConversationHistory; item: ReviewItem | undefined }): VNode {
  const { handle, user, usage, batch_id, prompts } = story;
  const { repo, pull_request, evaluation } = (prompts.at(-1) as PromptWithResult).result;
  const branch = item?.branch?.gone ? undefined : item?.branch;
  const facts = {
    Handle: handle,
    User: user,
    Repository: escapeInvisible(repo),
    Branch: branch?.branch,
    Size: branch?.changes && <ChangeCounts changes={branch.changes} />,
    "Pull request": pull_request && <PullRequestLink {...pull_request} />,
    Tokens: `${usage.estimated ? "about " : ""}${formatCount(usage.total_tokens)}`,
    Cost: usage.cost_usd !== undefined && formatCost(usage.cost_usd, usage.unpriced_tokens),
    "Part of":
      batch_id &&
      (evaluation ? (
        <a href={linkTo(`evaluation/${batch_id}`)}>an evaluation</a>
      ) : (
        <a href={linkToTaskOrBatch(batch_id)}>a plan</a>
      )),
  };
  return <NameValueList facts={facts} />;
}

function titleOf({ type }: PromptWithResult, number: number): string {
  return type === "task" ? "The task" : `Follow-up ${number}${type === "new_base" ? ", to fit other work" : ""}`;
}

/** A task as it stands now, then each of its prompts in order, and then all that it has changed. */
export function Conversation({ story }: { story: ConversationHistory }): VNode {
  const { handle, prompts, earlier_prompts } = story;
  const { result: latest } = prompts.at(-1) as PromptWithResult;
  const isRunning = latest.state === "running";
  const status = useWorkStatus(handle, `${latest.invocation_id} ${latest.state}`);
  const item = status.data?.items[0];
  const comments = useComments();
  // It holds while the status is read again, or a dialog would close under the hands of its user.
  const takesFollowUp = useRef(false);
  if (item) takesFollowUp.current = !latest.evaluation && !item.cleaned_up;
  const isOpen = takesFollowUp.current;
  const version = JSON.stringify([latest.state, latest.runs.map(({ commit }) => commit)]);
  const askForChange = isOpen && (
    <FollowUpButton handle={handle} isRunning={isRunning} comments={comments.list} onSent={comments.clear} />
  );
  return (
    <>
      <section class="card" aria-label="Summary">
        {latest.evaluation ? (
          <p>This is a try of an evaluation, so it has no branch.</p>
        ) : (
          <WhenLoaded loaded={status}>{(): VNode | undefined => item && <ReviewItemStatus item={item} />}</WhenLoaded>
        )}
        <Warnings warnings={status.data?.warnings ?? []} />
        <div class="actions">
          {askForChange}
          {isRunning && <CancelTaskButton result={latest} />}
          {!isRunning && !latest.evaluation && <RetryTaskButton handle={handle} />}
          {item && !latest.evaluation && <BranchActions item={item} />}
        </div>
        <TaskFacts story={story} item={item} />
      </section>
      {earlier_prompts > 0 && <Note>Left out: {pluralize(earlier_prompts, "earlier prompt")}.</Note>}
      {prompts.map((prompt, index) => (
        <PromptCard
          key={prompt.result.invocation_id}
          prompt={prompt}
          title={titleOf(prompt, earlier_prompts + index)}
          isLatest={prompt.result === latest}
          isOpen={isOpen}
        />
      ))}
      {!latest.read_only && (
        <Card title="Diff" aside={<span class="muted">All that the task has changed</span>}>
          {item?.branch?.moved && (
            <p class="warning">
              The branch has moved since. This is the agent's work, and not the branch as it is now.
            </p>
          )}
          <DiffView
            key={latest.invocation_id}
            request={{ invocation_id: latest.invocation_id, whole_branch: true }}
            version={version}
            comments={isOpen ? comments : undefined}
          />
          {comments.list.length > 0 && (
            <div class="actions">
              {askForChange}
              <button type="button" onClick={comments.clear}>
                Discard the comments
              </button>
            </div>
          )}
        </Card>
      )}
    </>
  );
}
