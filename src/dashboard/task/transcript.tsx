import type { VNode } from "preact";
import { useState } from "preact/hooks";
import type { AgentStep, AgentStepPage, AgentStepsRequest } from "../../contract/public/explain-api.js";
import { Note, ProgramOutputBox, WhenLoaded } from "../components/layout.js";
import type { DashboardApi } from "../data/api.js";
import { cleanTerminalOutput, escapeInvisible, pluralize } from "../data/format.js";
import { LIVE_POLL_MS, useLoadedData } from "../data/use-loaded-data.js";

const STEPS_AT_ONCE = 200;
const UNFOLDED = { lines: 6, characters: 600 };
const NAMES = { say: "says", think: "thinks", call: "calls", result: "", error: "error", output: "prints" };

/** The latest page, with the steps of all pages so far. */
async function readSteps(
  api: DashboardApi,
  signal: AbortSignal,
  request: AgentStepsRequest,
  wanted: number,
  last?: AgentStepPage,
): Promise<AgentStepPage> {
  let all = last;
  do {
    const page = await api("read_steps", { ...request, cursor: all?.cursor }, signal);
    const steps: AgentStep[] = [...(all?.untrusted.steps ?? []), ...page.untrusted.steps];
    all = { ...page, untrusted: { ...page.untrusted, steps } };
  } while (all.more && all.untrusted.steps.length < wanted);
  return all;
}

function stepLabel({ type, tool, failed }: AgentStep): string {
  if (failed) return "failed";
  return type === "call" && tool ? escapeInvisible(tool) : NAMES[type];
}

function Body({ step: { type, text, failed } }: { step: AgentStep }): VNode {
  if (type === "say" || type === "think") return <p>{cleanTerminalOutput(text)}</p>;
  const lines = text.trimEnd().split("\n");
  const isShort = lines.length <= UNFOLDED.lines && text.length <= UNFOLDED.characters;
  if (type !== "result" || failed || isShort)
    return <ProgramOutputBox text={text.trim() ? text : "(nothing)"} atEnd={type === "output"} />;
  return (
    <details>
      <summary>{pluralize(lines.length, "line")}</summary>
      <ProgramOutputBox text={text} />
    </details>
  );
}

/** A command agent's lines read better as one block. */
function joinOutput(steps: AgentStep[]): AgentStep[] {
  const joined: AgentStep[] = [];
  for (const step of steps) {
    const last = joined.at(-1);
    if (last?.type !== "output" || step.type !== "output") joined.push({ ...step });
    else last.text = `${last.text.replace(/\n$/, "")}\n${step.text}`;
  }
  return joined;
}

function Steps({ page: { state, untrusted } }: { page: AgentStepPage }): VNode {
  if (untrusted.steps.length === 0) return <Note>{state === "running" ? "No step yet." : "There were no steps."}</Note>;
  return (
    <ol class="steps">
      {joinOutput(untrusted.steps).map((step, index) => (
        <li key={index} class={`step-${step.type}${step.failed ? " failed" : ""}`}>
          <span class="who">{stepLabel(step)}</span>
          <Body step={step} />
        </li>
      ))}
    </ol>
  );
}

/** The steps of one run of an agent, or a standalone check's output. */
export function Transcript({ id, runId }: { id: string; runId?: string }): VNode {
  const [wanted, setWanted] = useState(STEPS_AT_ONCE);
  const isFull = (page: AgentStepPage): boolean => page.untrusted.steps.length >= wanted;
  const request = { invocation_id: id, run_id: runId };
  const loaded = useLoadedData<AgentStepPage>(
    `${id} ${runId}`,
    (api, signal, last) => readSteps(api, signal, request, wanted, last),
    {
      every: (page) => (page.state === "running" && !isFull(page) ? LIVE_POLL_MS : undefined),
      on: wanted,
    },
  );
  return (
    <WhenLoaded loaded={loaded}>
      {(page): VNode => (
        <>
          <Steps page={page} />
          {isFull(page) && (page.more || page.state === "running") && (
            <button
              type="button"
              class="more"
              onClick={(): void => setWanted(page.untrusted.steps.length + STEPS_AT_ONCE)}
            >
              Show later steps
            </button>
          )}
        </>
      )}
    </WhenLoaded>
  );
}
