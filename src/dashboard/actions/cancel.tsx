import type { ComponentChildren, VNode } from "preact";
import type { Request } from "../../contract/public/api.js";
import type { Result } from "../../contract/public/results.js";
import { ActionButton } from "./action-dialog.js";

type Cancelled = Pick<Result, "type" | "phase" | "read_only" | "evaluation"> & Partial<Pick<Result, "runs">>;

function describeCancel({ type, phase, runs = [], read_only, evaluation }: Cancelled): string {
  if (type === "check") return "The tests are stopped, and the check gets no verdict.";
  if (read_only || evaluation) return "The agent is stopped. This kind of task gets no branch.";
  if (runs.length < 2 && (phase === "queued" || phase === "backend"))
    return "Its agent has not begun, so there is no work to keep.";
  const whose = runs.some(({ attempt }) => attempt > 1) ? "the files of one attempt" : "any files that it has changed";
  return `The agent is stopped, and agentbox tries to put ${whose} on its branch. They may be unfinished, and are not checked again.`;
}

function Cancel(props: { noun: string; request: Request<"dispatch_cancel">; children: ComponentChildren }): VNode {
  return (
    <ActionButton
      label={`Cancel ${props.noun}`}
      title={`Cancel this ${props.noun}?`}
      confirm="Yes, cancel it"
      dismiss="Keep it running"
      tone="danger"
      act={(api): Promise<unknown> => api("dispatch_cancel", props.request)}
    >
      {props.children}
    </ActionButton>
  );
}

export function CancelTaskButton({ result }: { result: Cancelled & { invocation_id: string } }): VNode {
  const noun = result.type ?? "task";
  return (
    <Cancel noun={noun} request={{ invocation_id: result.invocation_id }}>
      <p>{describeCancel(result)}</p>
      {noun === "task" && <p>What it has spent is not returned, and tasks that need it will fail.</p>}
    </Cancel>
  );
}

export function CancelBatchButton({ id, noun }: { id: string; noun: "plan" | "evaluation" }): VNode {
  return (
    <Cancel noun={noun} request={{ batch_id: id }}>
      <p>Its running tasks are stopped, and no more start. Those that have ended stay as they are.</p>
    </Cancel>
  );
}
