import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { Review, ReviewItem } from "../../contract/public/dashboard-api.js";
import { groupBy } from "../../util/group-by.js";
import { BranchActions, IntegrateButton } from "../actions/branches.js";
import { StartTaskButton } from "../actions/start-task.js";
import { ChangeCounts, PullRequestLink } from "../components/badges-and-links.js";
import { Card, Disclosure, Note, Page, StatTiles, Warnings, WhenLoaded } from "../components/layout.js";
import { NotReadyReasons, REVIEW_GROUP_BADGES, VerdictBadge } from "../components/review-item-status.js";
import { useCaller } from "../data/caller.js";
import {
  baseName,
  escapeInvisible,
  formatCost,
  formatCount,
  formatDateTime,
  NO_VALUE_TEXT,
  pluralize,
} from "../data/format.js";
import { BROWSER_TIME_ZONE } from "../data/periods.js";
import { linkToTaskOrBatch } from "../data/route.js";
import { SLOW_POLL_MS, useApiCall, useLoadedData } from "../data/use-loaded-data.js";

const LIMITS = [100, 300, 1000];
const OPEN_GROUPS = ["ready", "look", "failed"] as const;
const FOLDED_GROUPS = ["running", "included", "merged"] as const;

interface Choice {
  ids: string[];
  toggle(id: string): void;
}

const canIntegrate = ({ group, branch }: ReviewItem): boolean =>
  branch !== undefined && !branch.merged && (group === "ready" || group === "look");

function Item({ item, choice }: { item: ReviewItem; choice: Choice | undefined }): VNode {
  const { id, branch, usage, completed_at, pull_request } = item;
  const title = escapeInvisible(item.title);
  return (
    <li class="work">
      {choice && canIntegrate(item) && (
        <label class="switch">
          <input
            type="checkbox"
            aria-label={`Choose ${title}`}
            checked={choice.ids.includes(id)}
            onChange={(): void => choice.toggle(id)}
          />
        </label>
      )}
      <div>
        <a href={linkToTaskOrBatch(id)}>{title}</a>
        <p class="badges muted">
          {branch && !branch.gone && <VerdictBadge verdict={branch.verdict} />}
          <span>{branch && !branch.gone ? branch.branch : id}</span>
          {branch?.changes && <ChangeCounts changes={branch.changes} />}
          {usage.cost_usd !== undefined && <span>{formatCost(usage.cost_usd, usage.unpriced_tokens)}</span>}
          {completed_at && <span>{formatDateTime(completed_at)}</span>}
          {pull_request && <PullRequestLink {...pull_request} />}
        </p>
        <NotReadyReasons item={item} />
      </div>
      <div class="actions">{item.group !== "included" && <BranchActions item={item} />}</div>
    </li>
  );
}

function Repository({ items }: { items: ReviewItem[] }): VNode {
  const [first] = items as [ReviewItem];
  const isOwn = useCaller().user === first.user;
  const [picked, setPicked] = useState<string[]>([]);
  // Oldest first, which is the order to merge them in.
  const ids = items.flatMap((item) => (picked.includes(item.id) && canIntegrate(item) ? item.id : [])).reverse();
  const toggle = (id: string): void => setPicked(ids.includes(id) ? ids.filter((each) => each !== id) : [...ids, id]);
  const groups = groupBy(items, ({ group }) => group);
  const list = (group: ReviewItem["group"]): VNode => (
    <ul aria-label={REVIEW_GROUP_BADGES[group][0]}>
      {groups.get(group)?.map((item) => (
        <Item key={item.id} item={item} choice={isOwn ? { ids, toggle } : undefined} />
      ))}
    </ul>
  );
  const heading = (group: ReviewItem["group"]): string =>
    `${REVIEW_GROUP_BADGES[group][0]} (${groups.get(group)?.length})`;
  const label = ids.length > 0 ? `Integrate the ${ids.length} chosen` : "Integrate the chosen";
  const aside = isOwn && items.some(canIntegrate) && <IntegrateButton ids={ids} place={first} label={label} />;
  return (
    <Card title={escapeInvisible(`${baseName(first.repo)}${isOwn ? "" : ` (${first.user})`}`)} aside={aside}>
      <small class="path">{escapeInvisible(first.repo)}</small>
      {OPEN_GROUPS.filter((group) => groups.has(group)).map((group) => (
        <div key={group}>
          <h3 class={`group ${REVIEW_GROUP_BADGES[group][1]}`}>{heading(group)}</h3>
          {list(group)}
        </div>
      ))}
      {FOLDED_GROUPS.filter((group) => groups.has(group)).map((group) => (
        <Disclosure key={group} summary={heading(group)}>
          {list(group)}
        </Disclosure>
      ))}
    </Card>
  );
}

function Repositories({ review: { items, warnings } }: { review: Review }): VNode {
  const shown = items.filter(({ group }) => group !== "closed");
  return (
    <>
      <Warnings warnings={warnings} />
      {shown.length === 0 && <Note>There is nothing to review.</Note>}
      {[...groupBy(shown, ({ user, source, repo }) => `${repo} ${user} ${source}`)]
        .sort(([a], [b]) => a.localeCompare(b))
        .map(([key, own]) => (
          <Repository key={key} items={own} />
        ))}
    </>
  );
}

export function ReviewPage(): VNode {
  const { user } = useCaller();
  const [limit, setLimit] = useState(LIMITS[0] as number);
  const refresh = { every: SLOW_POLL_MS, live: true };
  const loaded = useLoadedData<Review>("review", (api, signal) => api("read_review", { limit }, signal), {
    ...refresh,
    on: limit,
  });
  const today = useApiCall("get_stats", { since: "today", time_zone: BROWSER_TIME_ZONE }, refresh).data?.total;
  const { items, more } = loaded.data ?? {};
  const count = (wanted: ReviewItem["group"]): string =>
    items ? formatCount(items.filter(({ group }) => group === wanted).length) : NO_VALUE_TEXT;
  const known = items?.flatMap((item) => (item.user === user && item.source !== "upload" ? item.repo : []));
  const nextLimit = LIMITS.find((each) => each > limit);
  return (
    <Page title="Review" aside={user !== undefined && <StartTaskButton repositories={[...new Set(known)]} />}>
      <StatTiles
        tiles={[
          ...OPEN_GROUPS.map((group): [string, string] => [REVIEW_GROUP_BADGES[group][0], count(group)]),
          [
            "Cost today",
            formatCost(today?.usage.cost_usd, today?.usage.unpriced_tokens),
            today && `${pluralize(today.tasks, "task")}, ${BROWSER_TIME_ZONE} time`,
          ],
        ]}
      />
      <WhenLoaded loaded={loaded}>{(review): VNode => <Repositories review={review} />}</WhenLoaded>
      {more && (
        <Note>
          Only the latest {formatCount(limit)} tasks that have ended are counted here, and as many that are at work.
        </Note>
      )}
      {more && nextLimit && (
        <button type="button" class="more" onClick={(): void => setLimit(nextLimit)}>
          Show older tasks
        </button>
      )}
    </Page>
  );
}
