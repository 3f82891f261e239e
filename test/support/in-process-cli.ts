import { Readable } from "node:stream";
import { vi } from "vitest";
import { main } from "../../src/cli/main.js";

const LISTENED_TO = [
  [process, "SIGINT"],
  [process, "SIGTERM"],
  [process.stdout, "error"],
  [process.stderr, "error"],
];

function replaceEnv(env) {
  for (const name of Object.keys(process.env)) delete process.env[name];
  Object.assign(process.env, env);
}

/**
 * Like `runCli`, without the third of a second that a new process takes. It borrows this process's variables, folder
 * and streams, so calls must not overlap. Use `spawnCli` for signals, pipes and commands that do not end.
 */
export async function runCliInProcess(args, { env = {}, cwd = process.cwd(), stdin = "" } = {}) {
  const before = { env: { ...process.env }, cwd: process.cwd() };
  const listeners = LISTENED_TO.flatMap(([emitter, event]) => emitter.listeners(event));
  const output = { stdout: "", stderr: "" };
  const capture = (stream) =>
    vi.spyOn(process[stream], "write").mockImplementation((text, onWritten) => {
      output[stream] += text;
      onWritten?.();
      return true;
    });
  const input = vi.spyOn(process, "stdin", "get").mockReturnValue(Readable.from([Buffer.from(stdin)]));
  const spies = [input, capture("stdout"), capture("stderr")];
  try {
    replaceEnv({ PATH: process.env.PATH, HOME: "/nonexistent", ...env });
    process.chdir(cwd);
    await main(args);
    return { ...output, code: process.exitCode ?? 0 };
  } finally {
    process.exitCode = undefined;
    process.chdir(before.cwd);
    replaceEnv(before.env);
    for (const spy of spies) spy.mockRestore();
    for (const [emitter, event] of LISTENED_TO) {
      for (const added of emitter.listeners(event)) if (!listeners.includes(added)) emitter.off(event, added);
    }
  }
}
