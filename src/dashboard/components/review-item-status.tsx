import type { VNode } from "preact";
import type { ListedBranch } from "../../contract/public/branches.js";
import type { ReviewItem } from "../../contract/public/dashboard-api.js";
import { shellQuote } from "../../util/shell-quote.js";
import { escapeInvisible } from "../data/format.js";
import { linkToTaskOrBatch } from "../data/route.js";
import { Badge, type BadgeTone } from "./badges-and-links.js";

export const REVIEW_GROUP_BADGES: Record<ReviewItem["group"], [name: string, tone: BadgeTone]> = {
  ready: ["Ready", "good"],
  look: ["Needs a look", "warn"],
  failed: ["Failed", "bad"],
  running: ["At work", "busy"],
  included: ["In an integrated branch", "plain"],
  merged: ["Merged", "plain"],
  closed: ["Cleaned up", "plain"],
};

const VERDICTS: Record<ListedBranch["verdict"], [text: string, tone: BadgeTone]> = {
  passed: ["checks passed", "good"],
  failed: ["checks failed", "bad"],
  unverified: ["not checked", "warn"],
  incomplete: ["unfinished", "bad"],
  running: ["may still change", "busy"],
};

export function VerdictBadge({ verdict }: Pick<ListedBranch, "verdict">): VNode {
  const [text, tone] = VERDICTS[verdict];
  return <Badge tone={tone} text={text} />;
}

export function NotReadyReasons({ item }: { item: ReviewItem }): VNode | null {
  if (item.reasons.length === 0) return null;
  return (
    <ul class="reasons">
      {item.reasons.map(({ code, message }) => (
        <li key={code}>{escapeInvisible(message)}</li>
      ))}
    </ul>
  );
}

function mergeCommand({ source, repo }: ReviewItem, branch: string): string {
  const merge = `merge --no-ff ${shellQuote(branch)}`;
  return source === "upload" ? `agentbox fetch && git ${merge}` : `git -C ${shellQuote(repo)} ${merge}`;
}

/** How a task's branch, or an integrated one, stands now. A merge is offered only for a commit that passed. */
export function ReviewItemStatus({ item }: { item: ReviewItem }): VNode {
  const { group, branch, source, included_in, conflicts_with = [] } = item;
  const [name, tone] = REVIEW_GROUP_BADGES[group];
  const isOpen = branch && (group === "ready" || group === "look");
  const canMerge =
    isOpen &&
    branch.verdict === "passed" &&
    (source === "path" ? branch.conflicts === false : source === "upload" && !branch.merged);
  return (
    <>
      <p class="badges" role="status">
        <Badge tone={tone} text={name} />
        {branch && !branch.gone && <VerdictBadge verdict={branch.verdict} />}
        {branch?.gone && <span class="muted">Its branch has been deleted.</span>}
        {included_in && <a href={linkToTaskOrBatch(included_in)}>See that branch</a>}
      </p>
      <NotReadyReasons item={item} />
      {conflicts_with.length > 0 && (
        <p class="badges">
          Conflicts with
          {conflicts_with.map((id) => (
            <a key={id} href={linkToTaskOrBatch(id)}>
              {id}
            </a>
          ))}
        </p>
      )}
      {isOpen && source === "upload" && (
        <p class="muted">Only its own checkout can say whether it conflicts with HEAD.</p>
      )}
      {canMerge && (
        <p>
          To merge it: <code>{escapeInvisible(mergeCommand(item, branch.branch))}</code>
        </p>
      )}
    </>
  );
}
