import { expect, onTestFinished, test } from "vitest";
import { startMemoryStack, until, upstreamModel } from "../../support/memory-stack.js";
import { startUpstream } from "../../support/upstream.js";

const OVERLOADED = { error: { status: 529, message: "Overloaded" } };

async function agent({ callGateway, write, run }) {
  write(`${run}.txt`, "work\n");
  const { status } = await callGateway({ max_tokens: 50, messages: [{ role: "user", content: "Hello" }] });
  return status === 200 ? 0 : 1;
}

/** The model `main` answers with `state.turn`, and `spare` is always well. */
async function setUp(turn, limits = {}, fields = {}) {
  const state = { turn };
  const upstream = await startUpstream({
    handler: ({ body }) => (body.model === "spare" ? { text: "Done." } : state.turn),
  });
  const models = { main: upstreamModel(upstream, fields), spare: upstreamModel(upstream, { model_name: "spare" }) };
  const stack = await startMemoryStack({ config: { models, limits: { retry_delay: "20ms", ...limits } } });
  onTestFinished(() => stack.close().then(upstream.close));
  const repo_path = stack.repo();
  const start = async (options) => {
    const request = { agent: "shell", model: "main", repo_path, prompt: stack.agent(agent), ...options };
    const { invocation_id } = await stack.call("dispatch_start", request);
    const call = (name) => stack.call(name, { invocation_id });
    const waitsIn = (phase) =>
      until(async () => {
        const result = await call("dispatch_inspect");
        return result.phase === phase && /model main, whose server is overloaded/.test(result.wait_reason);
      });
    return { call, waitsIn };
  };
  return { state, stack, start };
}

test("a queued task holds no slot in an outage, outlasts restarts, and starts once no working task is left", async () => {
  const { state, stack, start } = await setUp(OVERLOADED, { max_agents: 2 });
  const working = await start();
  await working.waitsIn("work");
  const [queued, cancelled] = [await start(), await start()];
  await Promise.all([queued.waitsIn("queued"), cancelled.waitsIn("queued")]);
  await until(async () => (await stack.call("list_models", {})).models.main.queue === 2);
  expect(await (await start({ model: "spare" })).call("dispatch_wait")).toMatchObject({ state: "completed" });

  await working.call("dispatch_cancel");
  expect(await working.call("dispatch_wait")).toMatchObject({ state: "cancelled" });
  await cancelled.call("dispatch_cancel");
  expect(await cancelled.call("dispatch_wait")).toMatchObject({ state: "cancelled", usage: { total_tokens: 0 } });
  for (const name of ["gateway", "server"]) await stack.restart(name);
  await queued.waitsIn("queued");
  expect((await queued.call("explain_task")).next).toContain("it starts by itself");
  state.turn = { text: "Done." };
  expect(await queued.call("dispatch_wait")).toMatchObject({ state: "completed", usage: { requests: 1 } });
});

test("a working task that is cancelled between two tries has cost nothing", async () => {
  // The long pause keeps the cancel from cutting a try short, which would be charged.
  const { start } = await setUp({ error: { ...OVERLOADED.error, headers: { "retry-after": "50" } } });
  const working = await start();
  await working.waitsIn("work");
  await working.call("dispatch_cancel");
  expect(await working.call("dispatch_wait")).toMatchObject({ state: "cancelled", usage: { total_tokens: 0 } });
});

test("with escalate, a working and a queued task both move on", async () => {
  const { start } = await setUp(OVERLOADED, { escalate_after: "200ms" });
  for (const files of [2, 1]) {
    const result = await (await start({ escalate: ["spare"] })).call("dispatch_wait");
    expect(result).toMatchObject({ state: "completed", model: "spare", changes: { files } });
    expect(result.runs).toMatchObject([{ model: "main", kind: "server" }, { model: "spare" }]);
  }
});

test("a task with escalate moves on from behind one that waits in the only slot", async () => {
  const { start } = await setUp(OVERLOADED, { escalate_after: "200ms" }, { max_agents: 1 });
  await (await start()).waitsIn("work");
  await (await start()).waitsIn("queued");
  const result = await (await start({ escalate: ["spare"] })).call("dispatch_wait");
  expect(result).toMatchObject({ state: "completed", runs: [{ model: "main", kind: "server" }, { model: "spare" }] });
});

test("a deadline that passes in an outage names it, and so does the end of a queued task's wait", async () => {
  const { start } = await setUp(OVERLOADED, { timeout: "1s", max_timeout: "1s", no_progress: "100ms" });
  const working = await start();
  expect(await working.call("dispatch_wait")).toMatchObject({
    kind: "server",
    error: expect.stringContaining("The deadline passed during an outage of model main"),
    changes: { files: 1 },
    untrusted: { error_detail: "Overloaded" },
  });
  expect(await working.call("explain_task")).toMatchObject({
    next: "Continue the task once that answers again, or use another model.",
    next_command: expect.stringContaining("dispatch continue"),
  });
  expect(await (await start()).call("dispatch_wait")).toMatchObject({
    kind: "server",
    error: expect.stringMatching(/is overloaded.*start the task again/),
    timings: { run_seconds: 0 },
  });
});

test("an empty account ends a task, even one whose agent does not stop, and the advice is to add credit", async () => {
  const empty = { error: { status: 400, message: "Your credit balance is too low." } };
  const { stack, start } = await setUp(empty, { kill_grace: "100ms" });
  const stubborn = (sandbox) => agent(sandbox).then(sandbox.untilReleased);
  for (const program of [agent, stubborn]) {
    const task = await start({ prompt: stack.agent(program) });
    expect(await task.call("dispatch_wait")).toMatchObject({ kind: "backend_unavailable", usage: { requests: 1 } });
    expect(await task.call("explain_task")).toMatchObject({
      cause: "The provider account of model main is out of credit or has reached its spending limit.",
      next: expect.stringMatching(/^Add credit/),
      next_command: expect.stringContaining("dispatch continue"),
      untrusted: { error_detail: empty.error.message },
    });
  }
});
