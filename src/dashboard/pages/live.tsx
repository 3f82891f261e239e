import type { VNode } from "preact";
import type { ActiveTasks } from "../../contract/public/live-api.js";
import type { ModelInfo } from "../../contract/public/results.js";
import { compact, count, dollars, duration, NONE, percent, secondsBetween, visible } from "../data/format.js";
import { LIVE_MS, SLOW_MS, useCall } from "../data/load.js";
import type { Query } from "../data/route.js";
import { Badge, Pairing, Repo, StateBadge, TaskLink, type Tone } from "../parts/labels.js";
import { Card, Note, Page, Tiles, When } from "../parts/layout.js";
import { Table } from "../parts/table.js";
import { Gpus } from "./gpus.js";

type Listed = ActiveTasks["tasks"][number];

const MODELS_MS = 3000;
const MODEL_TONES: Record<string, Tone> = { ready: "good", loading: "busy", unloading: "warn", unknown: "bad" };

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
              {task.wait_reason && <small>{visible(task.wait_reason)}</small>}
            </>
          ),
        },
        { title: "Model", cell: (task) => <Pairing {...task} /> },
        { title: "Repository", cell: ({ repo }) => <Repo path={repo} /> },
        { title: "User", cell: ({ user }) => user, hidden: !tasks.some(({ user }) => user) },
        { title: "Age", kind: "number", cell: ({ started_at }) => duration(secondsBetween(started_at)) },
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
          cell: ([, { gpus, gpu_count }]) => gpus?.join(", ") || (gpu_count ? `any ${gpu_count}` : NONE),
          hidden: !models.some(([, { gpus, gpu_count }]) => gpus?.length || gpu_count),
        },
        { title: "Slots in use", kind: "number", cell: ([, { slots }]) => `${slots.used} of ${slots.total}` },
        { title: "Queued", kind: "number", cell: ([, { queue }]) => count(queue) },
      ]}
    />
  );
}

export function Live({ query }: { query: Query }): VNode {
  const list = useCall("list_active", {}, { every: LIVE_MS });
  const models = useCall("list_models", {}, { every: MODELS_MS });
  const lastDay = useCall("get_stats", { since: "24h" }, { every: SLOW_MS }).data?.total;
  const { at_work: atWork, queued, tasks = [] } = list.data ?? {};
  const unlisted = (atWork ?? 0) + (queued ?? 0) - tasks.length;
  return (
    <Page title="Live">
      <Tiles
        tiles={[
          ["Running", atWork === undefined ? NONE : count(atWork)],
          ["Queued", queued === undefined ? NONE : count(queued)],
          [
            "Ended in 24 hours",
            lastDay ? count(lastDay.tasks) : NONE,
            lastDay?.pass_rate === undefined ? undefined : `${percent(lastDay.pass_rate)} passed`,
          ],
          ["Their cost", dollars(lastDay?.usage.cost_usd), lastDay && `${compact(lastDay.usage.total_tokens)} tokens`],
        ]}
      />
      <Card title="Tasks">
        <When loaded={list}>{(): VNode => <Tasks tasks={tasks} />}</When>
        {unlisted > 0 && <Note>And {count(unlisted)} more.</Note>}
      </Card>
      <Gpus query={query} />
      <Card title="Models">
        <When loaded={models}>{(data): VNode => <Models models={Object.entries(data.models)} />}</When>
      </Card>
    </Page>
  );
}
