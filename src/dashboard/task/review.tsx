import type { VNode } from "preact";
import type { Result } from "../../contract/public/results.js";
import { visible, words } from "../data/format.js";
import { useCall } from "../data/load.js";
import { Badge } from "../parts/labels.js";
import { Card, Note, Output, When } from "../parts/layout.js";

const TAIL_BYTES = 8000;

function CheckOutput({ result: { invocation_id, state, runs, checks } }: { result: Result }): VNode {
  const request = { invocation_id, artifact: "check_output", tail: TAIL_BYTES } as const;
  const loaded = useCall("dispatch_output", request, { on: `${state} ${runs.length} ${checks?.passed}` });
  return (
    <When loaded={loaded}>
      {({ content, truncated }): VNode =>
        content.trim() ? (
          <Output text={truncated ? `…${content}` : content} atEnd />
        ) : (
          <Note>They printed nothing.</Note>
        )
      }
    </When>
  );
}

export function Checks({ result }: { result: Result }): VNode | null {
  if (!result.checks) return null;
  const { passed, timed_out, exit_code, base_passed } = result.checks;
  const verdict = passed ? "passed" : timed_out ? "timed out" : `failed${exit_code ? ` with exit ${exit_code}` : ""}`;
  return (
    <Card title="Checks" aside={<Badge tone={passed ? "good" : "bad"} text={verdict} />}>
      {base_passed !== undefined && <p class="muted">Before the work, they {base_passed ? "passed" : "failed"}.</p>}
      <CheckOutput result={result} />
    </Card>
  );
}

export function Flags({ result: { review_flags: flags, untrusted } }: { result: Result }): VNode | null {
  if (!flags?.length) return null;
  return (
    <Card title="Review flags">
      <ul class="list">
        {flags.map(({ code, message }) => (
          <li key={code}>
            <Badge tone="warn" text={words(code)} /> {message}
            {untrusted?.flagged
              ?.filter(({ flag }) => flag === code)
              .map(({ path }) => (
                <small key={path} class="path">
                  {visible(path)}
                </small>
              ))}
          </li>
        ))}
      </ul>
    </Card>
  );
}
