import { json } from "node:stream/consumers";
import type { StepName, StepRequest } from "./protocol.js";
import { answer } from "./steps.js";

// What one uid writes into a store, another must read.
process.umask(0o022);

const { step, request } = (await json(process.stdin)) as { step: StepName; request: StepRequest<StepName> };
process.stdout.write(`${JSON.stringify(await answer(step, request))}\n`);
