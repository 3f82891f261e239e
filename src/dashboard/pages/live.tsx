import type { VNode } from "preact";
import type { ActiveTasks } from "../../contract/public/active-tasks-and-gpu-history-api.js";
import type { ListedCheck, ModelInfo } from "../../contract/public/results.js";
import {
  Badge,
  type BadgeTone,
  ModelAndAgent,
  RepoName,
  StateBadge,
  TaskLink,
} from "../components/badges-and-links.js";
import { Card, Note, Page, StatTiles, Table, WhenLoaded } from "../components/layout.js";
import {
  escapeInvisible,
  formatCost,
  formatCount,
  formatElapsedTime,
  formatPercent,
  NO_VALUE_TEXT,
  secondsBetween,
} from "../data/format.js";
import { BROWSER_TIME_ZONE } from "../data/periods.js";
import type { UrlQuery } from "../data/route.js";
import { LIVE_POLL_MS, SLOW_POLL_MS, useApiCall } from "../data/use-loaded-data.js";
import { GpuHistoryCard } from "./gpu-history-card.js";

type Listed = ActiveTasks["tasks"][number] | ListedCheck;

const MODELS_MS = 3000;
const MODEL_TONES: Record<string, BadgeTone> = { ready: "good", loading: "busy", unloading: "warn", unknown: "bad" };

function Tasks({ tasks }: { tasks: Listed[] }): VNode {
  return (
    <Table
      rows={tasks}
      keyOf={(task): string => task.invocation_id}
      empty="Nothing is running or queued."
      columns={[
        { title: "Task", cell: (task) => <TaskLink {...task} /> },
        {
          title: "State",
          kind: "wide",
          cell: (task) => (
            <>
              <StateBadge {...task} />
              {task.wait_reason && <small>{escapeInvisible(task.wait_reason)}</small>}
            </>
          ),
        },
        { title: "Model", cell: (task) => ("model" in task ? <ModelAndAgent {...task} /> : "None: it is a check") },
        { title: "Repository", cell: ({ repo }) => <RepoName path={repo} /> },
        { title: "User", cell: ({ user }) => user, hidden: !tasks.some(({ user }) => user) },
        { title: "Age", kind: "number", cell: ({ started_at }) => formatElapsedTime(secondsBetween(started_at)) },
      ]}
    />
  );
}

function Models({ models }: { models: [string, ModelInfo][] }): VNode {
  return (
    <Table
      rows={models}
      keyOf={([name]): string => name}
      empty="There is no model that you may use."
      columns={[
        { title: "Model", cell: ([name]) => <b>{name}</b> },
        { title: "State", cell: ([, { state }]) => <Badge tone={MODEL_TONES[state] ?? "plain"} text={state} /> },
        { title: "Backend", cell: ([, { backend }]) => backend },
        {
          title: "GPUs",
          cell: ([, { gpus, gpu_count }]) => gpus?.join(", ") || (gpu_count ? `any ${gpu_count}` : NO_VALUE_TEXT),
          hidden: !models.some(([, { gpus, gpu_count }]) => gpus?.length || gpu_count),
        },
        { title: "Slots in use", kind: "number", cell: ([, { slots }]) => `${slots.used} of ${slots.total}` },
        { title: "Queued", kind: "number", cell: ([, { queue }]) => formatCount(queue) },
      ]}
    />
  );
}

export function LivePage({ query }: { query: UrlQuery }): VNode {
  const list = useApiCall("list_active", {}, { every: LIVE_POLL_MS });
  const models = useApiCall("list_models", {}, { every: MODELS_MS });
  const today = useApiCall(
    "get_stats",
    { since: "today", time_zone: BROWSER_TIME_ZONE },
    { every: SLOW_POLL_MS, live: true },
  ).data?.total;
  const { at_work: atWork, queued, tasks = [], checks = [] } = list.data ?? {};
  const unlisted = (atWork ?? 0) + (queued ?? 0) - tasks.length;
  return (
    <Page title="Live">
      <StatTiles
        tiles={[
          ["Running", atWork === undefined ? NO_VALUE_TEXT : formatCount(atWork)],
          ["Queued", queued === undefined ? NO_VALUE_TEXT : formatCount(queued)],
          [
            "Ended today",
            today ? formatCount(today.tasks) : NO_VALUE_TEXT,
            today?.pass_rate === undefined ? undefined : `${formatPercent(today.pass_rate)} passed`,
          ],
          [
            "Cost today",
            formatCost(today?.usage.cost_usd, today?.usage.unpriced_tokens),
            today && `In ${BROWSER_TIME_ZONE} time`,
          ],
        ]}
      />
      <Card title="Tasks">
        <WhenLoaded loaded={list}>{(): VNode => <Tasks tasks={[...tasks, ...checks]} />}</WhenLoaded>
        {unlisted > 0 && <Note>And {formatCount(unlisted)} more.</Note>}
      </Card>
      <GpuHistoryCard query={query} />
      <Card title="Models">
        <WhenLoaded loaded={models}>{(data): VNode => <Models models={Object.entries(data.models)} />}</WhenLoaded>
      </Card>
    </Page>
  );
}
