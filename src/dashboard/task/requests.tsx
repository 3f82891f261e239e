import type { VNode } from "preact";
import type { Explanation } from "../../contract/public/explain-api.js";
import type { ModelRequestLine } from "../../contract/public/model-request-line.js";
import { count, dollars, duration, second, visible, words } from "../data/format.js";
import { Badge } from "../parts/labels.js";
import { Card } from "../parts/layout.js";
import { Table } from "../parts/table.js";

function latency(ms?: number): string {
  return ms !== undefined && ms < 1000 ? `${Math.round(ms)}ms` : duration(ms && ms / 1000);
}

function Outcome({ outcome, kind }: ModelRequestLine): VNode {
  return <Badge tone={outcome === "ok" ? "good" : "bad"} text={visible(words(kind ?? outcome))} />;
}

export function Requests({
  explanation: { requests, requests_truncated },
}: {
  explanation: Explanation;
}): VNode | null {
  if (requests.length === 0) return null;
  const aside = requests_truncated && <span class="muted">The last {requests.length}</span>;
  return (
    <Card title="Model requests" aside={aside}>
      <Table
        rows={requests}
        keyOf={(_, index): number => index}
        empty=""
        columns={[
          { title: "Time", cell: ({ ts }) => second(ts) },
          { title: "Outcome", cell: (line) => <Outcome {...line} /> },
          { title: "Model", cell: ({ model }) => model },
          { title: "Input", kind: "number", cell: (line) => count(line.input_tokens + line.cache_write_tokens) },
          { title: "Cached", kind: "number", cell: (line) => count(line.cache_read_tokens) },
          { title: "Output", kind: "number", cell: (line) => count(line.output_tokens) },
          { title: "Cost", kind: "number", cell: ({ cost_usd }) => dollars(cost_usd) },
          { title: "Took", kind: "number", cell: ({ latency_ms }) => latency(latency_ms) },
        ]}
      />
    </Card>
  );
}
