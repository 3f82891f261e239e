import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { startupSnapshot } from "node:v8";
import type { StepName, StepRequest } from "./protocol.js";
import { answer } from "./steps.js";

const REQUEST_POLL_MS = 3;

/** One line. A helper may be started ahead of its request, which is then added to the file behind stdin. */
async function readRequest(): Promise<{ step: StepName; request: StepRequest<StepName> }> {
  let line = readFileSync(0);
  while (line.at(-1) !== "\n".charCodeAt(0)) {
    await sleep(REQUEST_POLL_MS);
    line = Buffer.concat([line, readFileSync(0)]);
  }
  return JSON.parse(line.toString());
}

async function main(): Promise<void> {
  // What one uid writes into a store, another must read.
  process.umask(0o022);
  const { step, request } = await readRequest();
  process.stdout.write(`${JSON.stringify(await answer(step, request))}\n`, () => process.exit());
}

// The image holds Node's heap as it is at this point, so loading a module must not look at its surroundings.
if (startupSnapshot.isBuildingSnapshot()) startupSnapshot.setDeserializeMainFunction(main);
else void main();
