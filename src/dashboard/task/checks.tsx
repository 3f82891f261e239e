import type { VNode } from "preact";
import type { TestCounts, TestNames } from "../../contract/public/test-results.js";
import { formatTestCounts } from "../../contract/public/test-results-text.js";
import { Badge, type BadgeTone } from "../components/badges-and-links.js";
import { Note, ProgramOutputBox, WhenLoaded } from "../components/layout.js";
import { escapeInvisible } from "../data/format.js";
import { useApiCall } from "../data/use-loaded-data.js";

const TAIL_BYTES = 8000;

const TEST_KINDS: Record<keyof TestNames, [name: string, tone: BadgeTone]> = {
  newly_failing: ["broken", "bad"],
  failed: ["fails", "bad"],
  missing: ["missing", "warn"],
  flaky: ["flaky", "warn"],
  fixed: ["fixed", "good"],
};

export function CheckOutput({ id, runId, version }: { id: string; runId?: string; version: string }): VNode {
  const request = { invocation_id: id, run_id: runId, artifact: "check_output", tail: TAIL_BYTES } as const;
  return (
    <WhenLoaded loaded={useApiCall("dispatch_output", request, { on: version })}>
      {({ content, truncated }): VNode =>
        content.trim() ? (
          <ProgramOutputBox text={truncated ? `…${content}` : content} atEnd />
        ) : (
          <Note>They printed nothing.</Note>
        )
      }
    </WhenLoaded>
  );
}

export function TestList({ counts, names = {} }: { counts: TestCounts; names?: TestNames | undefined }): VNode {
  const kinds = Object.keys(TEST_KINDS) as (keyof TestNames)[];
  const rows = kinds.flatMap((kind) => (names[kind] ?? []).map((name) => ({ name, kind })));
  return (
    <>
      <p>Tests: {formatTestCounts(counts)}.</p>
      {rows.length > 0 && (
        <ul class="tests">
          {rows.map(({ name, kind }, index) => (
            <li key={index}>
              <Badge tone={TEST_KINDS[kind][1]} text={TEST_KINDS[kind][0]} />{" "}
              <span class="path">{escapeInvisible(name)}</span>
            </li>
          ))}
        </ul>
      )}
    </>
  );
}
