import type { VNode } from "preact";
import type { DashboardApi } from "../data/api.js";
import { pluralize } from "../data/format.js";
import { composeFollowUp, type LineComment } from "../data/line-comments.js";
import { goTo, linkToTaskOrBatch } from "../data/route.js";
import { ActionButton, type FormValues } from "./action-dialog.js";
import { ModelField, PromptField } from "./fields.js";

interface Props {
  handle: string;
  isRunning: boolean;
  comments: LineComment[];
  onSent(): void;
}

/** A follow-up. For a running task it is a redirect. */
export function FollowUpButton({ handle, isRunning, comments, onSent }: Props): VNode {
  const send = async (api: DashboardApi, { text, model }: FormValues, idempotency_key: string): Promise<void> => {
    const prompt = composeFollowUp(text, comments);
    await api("dispatch_continue", { handle, prompt, model, interrupt: isRunning || undefined, idempotency_key });
    onSent();
  };
  const title = isRunning ? "Redirect" : "Ask for a change";
  const label = comments.length > 0 ? `${title} (${pluralize(comments.length, "comment")})` : title;
  return (
    <ActionButton label={label} title={title} confirm="Send" act={send}>
      {isRunning && <p>The agent is stopped, and goes on from its files so far with what you write here.</p>}
      <PromptField name="text" label="What should change?" required={comments.length === 0} />
      {comments.length > 0 && <p>It also gets your {pluralize(comments.length, "comment")} on the diff.</p>}
      <ModelField usual="The same" />
    </ActionButton>
  );
}

export function RetryTaskButton({ handle }: { handle: string }): VNode {
  const retry = async (api: DashboardApi, { model }: FormValues, idempotency_key: string): Promise<void> =>
    goTo(linkToTaskOrBatch((await api("retry_task", { handle, model, idempotency_key })).handle));
  return (
    <ActionButton label="Retry" title="Start this task afresh?" confirm="Start" act={retry}>
      <p>
        A new task gets the first prompt and its options, and none of the work so far. It is not pushed. This one stays
        as it is.
      </p>
      <ModelField usual="The same" />
    </ActionButton>
  );
}
