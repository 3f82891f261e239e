import type { VNode } from "preact";
import type { Explanation } from "../../contract/public/explain-api.js";
import type { ModelRequestLogLine } from "../../contract/public/model-request-log-line.js";
import { Badge } from "../components/badges-and-links.js";
import { Table } from "../components/layout.js";
import {
  escapeInvisible,
  formatCount,
  formatElapsedTime,
  formatTimeOfDay,
  formatUsd,
  underscoresToSpaces,
} from "../data/format.js";

function latency(ms?: number): string {
  return ms !== undefined && ms < 1000 ? `${Math.round(ms)}ms` : formatElapsedTime(ms && ms / 1000);
}

function Outcome({ outcome, kind }: ModelRequestLogLine): VNode {
  return (
    <Badge tone={outcome === "ok" ? "good" : "bad"} text={escapeInvisible(underscoresToSpaces(kind ?? outcome))} />
  );
}

export function ModelRequests({ explanation }: { explanation: Explanation }): VNode | null {
  const { requests, requests_truncated } = explanation;
  if (requests.length === 0) return null;
  return (
    <>
      <h3>{requests_truncated ? `The last ${requests.length} model requests` : "Model requests"}</h3>
      <Table
        rows={requests}
        keyOf={(_, index): number => index}
        empty=""
        columns={[
          { title: "Time", cell: ({ ts }) => formatTimeOfDay(ts) },
          { title: "Outcome", cell: (line) => <Outcome {...line} /> },
          { title: "Model", cell: ({ model }) => model },
          { title: "Input", kind: "number", cell: (line) => formatCount(line.input_tokens + line.cache_write_tokens) },
          { title: "Cached", kind: "number", cell: (line) => formatCount(line.cache_read_tokens) },
          { title: "Output", kind: "number", cell: (line) => formatCount(line.output_tokens) },
          { title: "Cost", kind: "number", cell: ({ cost_usd }) => formatUsd(cost_usd, 4) },
          { title: "Took", kind: "number", cell: ({ latency_ms }) => latency(latency_ms) },
        ]}
      />
    </>
  );
}
