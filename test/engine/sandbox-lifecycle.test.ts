import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startLauncher } from "../support/launcher.js";
import { until } from "../support/stack.js";

const CAP = 4096;
const TAIL = 65_536;

let launcher;
beforeAll(async () => {
  launcher = await startLauncher({
    agents: { absent: { command: ["no-such-program"] } },
    limits: { kill_grace: "1s", event_stream: CAP, stderr: CAP },
  });
});
afterAll(() => launcher.close());

const numbers = (count) => Array.from({ length: count }, (_, index) => `${index + 1}\n`).join("");
const clipped = (text) =>
  `${text.slice(0, CAP)}\n[agentbox: ${text.length - CAP - TAIL} bytes left out]\n${text.slice(-TAIL)}`;

async function started(script, fields = {}) {
  const run = await launcher.prepare(script);
  await launcher.startAgent(run, fields);
  await launcher.untilPrinted(run, "ready");
  return run;
}

describe("the end of a sandbox", () => {
  test("comes with the program's exit, whatever it left running, and orphans are reaped", async () => {
    const end = await launcher.agent(`
      orphan=$(sleep 0.1 >/dev/null & echo $!)
      while [ -e /proc/$orphan ]; do sleep 0.05; done
      setsid sleep 1000 & exit 127`);
    expect(end).toMatchObject({ ended: "exit", exit_code: 127, out_of_memory: false });
    expect(end.finished_at).toBeGreaterThan(end.started_at);
  });

  test("names a program that could not be started", async () => {
    const end = await launcher.agent("", { agent: "absent" });
    expect(end.ended).toBe("spawn");
    expect(end.stderr).toBe("agentbox: cannot start: no-such-program: No such file or directory\n");
  });

  test("comes at the deadline with no launcher, whatever signals the agent sends", async () => {
    const script = `
      trap '' TERM
      for signal in STOP KILL TERM INT SEGV; do kill -$signal 1; done
      sleep 1000 & kill -STOP -1
      echo ready
      while :; do kill -TERM 1; kill -STOP 1; done`;
    const run = await started(script, { timeout_ms: 1500 });
    await launcher.stop();
    await (await launcher.sandboxOf(run)).wait();
    await launcher.restart();
    const end = await launcher.outcome(run);
    expect(end).toMatchObject({ ended: "deadline", exit_code: 137 });
    expect(end.finished_at - end.started_at).toBeGreaterThan(1500);
  });

  test("is forced by a restarted launcher when init itself is frozen", async () => {
    const run = await started("echo ready; sleep 1000", { timeout_ms: 2500 });
    await (await launcher.sandboxOf(run)).pause();
    await launcher.restart();
    expect(await launcher.outcome(run)).toMatchObject({ ended: "deadline", exit_code: 137 });
  });

  test("on a stop lets the program finish its last words", async () => {
    const run = await started("trap 'echo goodbye; exit 3' TERM; echo ready; sleep 1000 & wait");
    await launcher.call("stop_sandbox", { run });
    expect((await (await launcher.sandboxOf(run)).inspect()).State.Running).toBe(false);
    expect(await launcher.outcome(run)).toMatchObject({ ended: "stopped", exit_code: 3, stdout: "ready\ngoodbye\n" });
  });

  test("is never taken from a status that the agent wrote", async () => {
    const run = await started("echo 'exit 0' > /.agentbox/io/status; echo ready; sleep 1000");
    await (await launcher.sandboxOf(run)).kill();
    expect(await launcher.outcome(run)).toMatchObject({ ended: "killed", exit_code: 137 });
  });
});

describe("output", () => {
  test("is cut one byte past the cap on stdout, and keeps its head and tail on stderr", async () => {
    const end = await launcher.agent("seq 100000; seq 100000 >&2");
    expect(end).toMatchObject({ ended: "exit", exit_code: 0 });
    expect(end.stdout).toBe(numbers(100_000).slice(0, CAP + 1));
    expect(end.stderr).toBe(clipped(numbers(100_000)));
  });

  test("loses nothing to a redirection, or while head and tail can hold it", async () => {
    const end = await launcher.agent("echo a; echo b > /dev/stdout; seq 5000 >&2; echo end > /dev/stderr");
    expect(end).toMatchObject({ stdout: "a\nb\n", stderr: `${numbers(5000)}end\n` });
  });

  test("of a check is merged in order, and keeps its last lines", async () => {
    const end = await launcher.check("cat; echo first >&2; seq 100000; echo FAILED >&2; exit 2");
    expect(end).toMatchObject({ ended: "exit", exit_code: 2, stderr: "" });
    expect(end.stdout).toBe(clipped(`first\n${numbers(100_000)}FAILED\n`));
  });
});

describe("a start", () => {
  test("runs nothing twice: not at once, after the end, after a restart or after a prune", async () => {
    const run = await launcher.prepare("echo ran $RANDOM$RANDOM");
    await Promise.all([launcher.startAgent(run), launcher.startAgent(run), launcher.startAgent(run)]);
    const first = await launcher.outcome(run);
    expect(first.stdout).toMatch(/^ran \d+\n$/);
    await launcher.restart();
    await launcher.startAgent(run);
    expect(await launcher.outcome(run)).toEqual(first);

    await (await launcher.sandboxOf(run)).remove();
    await launcher.startAgent(run);
    expect(await launcher.outcome(run)).toMatchObject({ ended: "killed", stdout: first.stdout });
  });

  test.each(["stop_sandbox", "remove_sandbox"])("is barred for good by an earlier %s", async (call) => {
    const run = await launcher.prepare("true");
    await launcher.call(call, { run });
    await launcher.restart();
    await expect(launcher.startAgent(run)).rejects.toMatchObject({ code: "wrong_state" });
    await expect(launcher.startCheck(run, "true")).rejects.toMatchObject({ code: "wrong_state" });
    expect(await launcher.sandboxOf(run)).toBeUndefined();
  });

  test("that races a removal leaves no container", async () => {
    const run = await launcher.prepare("sleep 1000");
    const start = launcher.startAgent(run).catch((error) => expect(error.code).toBe("wrong_state"));
    await until(() => launcher.sandboxOf(run));
    await launcher.call("remove_sandbox", { run });
    await start;
    expect(await launcher.sandboxOf(run)).toBeUndefined();
    expect(await launcher.call("wait_sandbox", { run })).toEqual({ ended: "killed", out_of_memory: false });
  });
});
