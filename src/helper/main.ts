import { readFileSync, writeFileSync } from "node:fs";
import { runStep } from "./run-step.js";
import type { StepName, StepRequest } from "./step-types.js";

async function main(): Promise<void> {
  // Helpers with other uids must be able to read what this one writes into an object store.
  process.umask(0o022);
  const [, program = "", command, ...args] = process.argv;
  if (command === "serve") {
    return (await import("./step-server/serve-steps.js")).serveStepsUntilStopped(args[0] ?? "", program);
  }
  if (command === "relay") return (await import("./pod/long-running-commands.js")).runRelayCommand(args);
  if (command === "follow") return (await import("./pod/long-running-commands.js")).runFollowOutputCommand(args);
  const { step, request }: { step: StepName; request: StepRequest<StepName> } = JSON.parse(readFileSync(0, "utf8"));
  writeFileSync(1, `${JSON.stringify(await runStep(step, request))}\n`);
  process.exit();
}

void main();
