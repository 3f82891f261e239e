import { fstatSync, readFileSync, writeFileSync } from "node:fs";
import { runStep } from "./run-step.js";
import type { StepName, StepRequest } from "./step-types.js";

/** The pause between looks grows with the wait, which for a collection lasts as long as the agent works. */
const POLL_MS = { first: 3, growth: 0.02, longest: 25 };

/** One line. A helper may be started ahead of its request, which is then added to the file behind stdin. */
function readRequest(): { step: StepName; request: StepRequest<StepName> } {
  // Sleeping on this costs far less CPU time than a timer.
  const never = new Int32Array(new SharedArrayBuffer(4));
  let line = readFileSync(0);
  for (let pauseMs = POLL_MS.first; line.at(-1) !== "\n".charCodeAt(0); pauseMs += POLL_MS.growth) {
    Atomics.wait(never, 0, 0, Math.min(pauseMs, POLL_MS.longest));
    if (fstatSync(0).size > line.length) line = Buffer.concat([line, readFileSync(0)]);
  }
  return JSON.parse(line.toString());
}

async function main(): Promise<void> {
  // Helpers with other uids must be able to read what this one writes into an object store.
  process.umask(0o022);
  const { step, request } = readRequest();
  writeFileSync(1, `${JSON.stringify(await runStep(step, request))}\n`);
  process.exit();
}

void main();
