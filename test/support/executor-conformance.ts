import { randomBytes } from "node:crypto";
import * as fs from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { isDaemonOrEngineUnavailable } from "../../dist/contract/errors.js";
import { ensureDir } from "../../dist/util/files.js";
import { retry } from "../../dist/util/retry.js";

const WRONG_STATE = { code: "wrong_state" };

/** Repeats a call that says it must wait, as the server does. A cluster says so while a pod is pending. */
export function waitingWhileUnavailable(executor) {
  const delayMs = (error) => (isDaemonOrEngineUnavailable(error) ? 200 : undefined);
  return new Proxy(executor, {
    get: (target, name) =>
      typeof target[name] === "function"
        ? (...args) => retry(async () => target[name](...args), { delayMs })
        : target[name],
  });
}

/** `script` for an executor that runs a real bash. */
export const bashScript = (_kind, { append = {}, show, print = "", hang, exit = 0 }) =>
  [
    ...Object.entries(append).map(([file, text]) => `printf %s '${text}' >> ${file}`),
    ...(show ? [`cat ${show}`] : []),
    `printf %s '${print}'`,
    hang ? "sleep 1000" : `exit ${exit}`,
  ].join("\n");

/**
 * The rules of src/launcher/executor-interfaces.ts, as tests. `open(files)` gives:
 * - `executor`, its `layout`, and `close()`;
 * - `snapshot(conversation)`, which puts a commit of `files` in the conversation's object store and gives its id;
 * - `script(kind, { append, show, print, hang, exit })`, the text of a prompt ("agent") or a "command" for bash that
 *   appends to files, prints one file, prints text, and then hangs or exits.
 */
export function testExecutorConformance(open) {
  const conversation = { user: "owner", handle: "conformance" };
  let subject;
  let executor;
  let base;
  beforeAll(async () => {
    subject = await open({ "README.md": "hello\n" });
    executor = subject.executor;
    base = await subject.snapshot(conversation);
  });
  afterAll(() => subject.close());

  const newRun = (owner = conversation) => ({ ...owner, run: randomBytes(6).toString("hex") });
  const read = ({ run }, file = "stdout") => fs.readFileSync(subject.layout.runFile(run, file), "utf8");
  const wait = ({ run }) => executor.wait(run, new AbortController().signal);
  const collect = (ref) => executor.collect(ref, { parent: base, message: "Task", date: 1_700_000_000 });
  const untilPrinted = (ref, text) => expect.poll(() => read(ref), { timeout: 60_000 }).toBe(text);
  const taskFields = ({ user, handle }) => ({ user, handle, services: [], env: {}, timeoutMs: 100_000 });

  async function prepared(checkout = {}) {
    const ref = newRun();
    await executor.prepare(ref, { commit: base, ...checkout });
    return ref;
  }

  function start(ref, behaviour, fields = {}) {
    const command = subject.script("command", behaviour);
    return executor.start(ref.run, () => ({ ...taskFields(ref), kind: "check", command, ...fields }));
  }

  async function finished(behaviour, checkout = {}, fields = {}) {
    const ref = await prepared(checkout);
    await start(ref, behaviour, fields);
    await wait(ref);
    return ref;
  }

  test("an agent gets its prompt and the commit's files, and `wait` gives its exit every time", async () => {
    const ref = await prepared({ branch: "agent/conformance" });
    ensureDir(subject.layout.runDir(ref.run), 0o700);
    ensureDir(subject.layout.socketDir(ref.run), 0o755);
    const promptFile = subject.layout.runFile(ref.run, "prompt");
    fs.writeFileSync(promptFile, subject.script("agent", { show: "README.md", exit: 3 }));
    fs.chmodSync(promptFile, 0o644);
    const launch = { argv: ["bash"], env: {}, homeFiles: {} };
    const agent = { kind: "agent", agent: "shell", launch, model: "smoke", token: "made-up", firstRun: ref.run };
    await executor.start(ref.run, () => ({ ...taskFields(ref), ...agent }));
    const end = await wait(ref);
    expect(end).toMatchObject({ ended: "exit", exit_code: 3, out_of_memory: false });
    expect(end.finished_at).toBeGreaterThanOrEqual(end.started_at);
    await executor.stop(ref.run);
    expect([await wait(ref), read(ref)]).toEqual([end, "hello\n"]);
  });

  test("a sandbox starts at most once, and a repeat does not ask for its spec", async () => {
    const ref = await prepared();
    const behaviour = { append: { starts: "x" }, show: "starts" };
    await Promise.all([start(ref, behaviour), start(ref, behaviour)]);
    const end = await wait(ref);
    await executor.start(ref.run, () => expect.unreachable());
    expect([await wait(ref), read(ref)]).toEqual([end, "x"]);
  });

  test.each(["stop", "removeSandbox"])("`%s` prevents a later start", async (method) => {
    const ref = await prepared();
    await executor[method](ref.run);
    await executor[method](ref.run);
    await expect(start(ref, {})).rejects.toMatchObject(WRONG_STATE);
    expect(await executor.list()).not.toContain(ref.run);
  });

  test("a sandbox ends at its deadline", async () => {
    const ref = await prepared();
    await start(ref, { hang: true }, { timeoutMs: 200 });
    expect(await wait(ref)).toMatchObject({ ended: "deadline" });
  });

  test("a stopped run keeps its files, and a `wait` that is given up leaves it running", async () => {
    const ref = await prepared();
    await start(ref, { append: { draft: "half\n" }, print: "ready", hang: true });
    await untilPrinted(ref, "ready");
    await expect(executor.wait(ref.run, AbortSignal.timeout(20))).rejects.toThrow();
    const waiting = wait(ref);
    await Promise.all([executor.stop(ref.run), executor.stop(ref.run)]);
    expect(await waiting).toMatchObject({ ended: "stopped" });
    await executor.removeSandbox(ref.run);
    const { commit } = await collect(ref);
    expect(read(await finished({ show: "draft" }, { commit }))).toBe("half\n");
  });

  test("`collect` gives the same commit twice, also after a repeated `prepare`", async () => {
    const ref = await finished({ append: { "new.txt": "new\n" } });
    const collected = await collect(ref);
    expect(collected).toMatchObject({ commit: expect.any(String), changes: { files: 1, insertions: 1, deletions: 0 } });
    await executor.prepare(ref, { commit: base });
    expect(await collect(ref)).toEqual(collected);
    expect(read(ref, "diff")).toContain("+new\n");
    await expect(executor.prepare(ref, { commit: collected.commit })).rejects.toMatchObject(WRONG_STATE);
  });

  test("`collect` gives no commit when nothing changed", async () => {
    expect((await collect(await prepared())).commit).toBeUndefined();
  });

  test("`measure` counts what the run wrote", async () => {
    const ref = await finished({ append: { large: "x".repeat(50_000) } });
    const [{ bytes }, untouched] = [await executor.measure(ref), await executor.measure(await prepared())];
    expect(bytes - untouched.bytes).toBeGreaterThanOrEqual(50_000);
  });

  test("`list` has a run from its start until its sandbox is removed", async () => {
    const [ended, running] = [await finished({}), await prepared()];
    expect(await executor.list()).not.toContain(running.run);
    await start(running, { hang: true });
    expect(await executor.list()).toEqual(expect.arrayContaining([ended.run, running.run]));
    for (const { run } of [ended, running, running]) await executor.removeSandbox(run);
    expect((await executor.list()).filter((run) => [ended.run, running.run].includes(run))).toEqual([]);
    expect(await wait(running)).toEqual({ ended: "killed", out_of_memory: false });
  });

  test("`remove` takes one workspace, and `removeConversation` all of one conversation's", async () => {
    const other = newRun({ user: "owner", handle: "other" });
    await executor.prepare(other, { commit: await subject.snapshot(other) });
    const [removed, untouched] = [await prepared(), await prepared()];
    for (let times = 0; times < 2; times++) {
      await executor.remove(removed);
      await executor.removeConversation({ user: "owner", handle: "other" });
    }
    for (const ref of [removed, other]) await expect(collect(ref)).rejects.toMatchObject(WRONG_STATE);
    await collect(untouched);
  });

  test("a run that was never prepared can be waited for and removed, and nothing else", async () => {
    const ref = newRun();
    await expect(executor.prepare(ref, { commit: "0".repeat(40) })).rejects.toMatchObject(WRONG_STATE);
    await expect(start(ref, {})).rejects.toMatchObject(WRONG_STATE);
    await expect(collect(ref)).rejects.toMatchObject(WRONG_STATE);
    await expect(executor.measure(ref)).rejects.toMatchObject(WRONG_STATE);
    expect(await wait(ref)).toEqual({ ended: "killed", out_of_memory: false });
    await executor.remove(ref);
    await executor.removeEnvironmentChanges(ref.run);
    await executor.removeEnvironment(ref.run);
  });

  test("a later run sees the files of a saved environment, and they are not collected", async () => {
    const setup = newRun();
    const id = setup.run;
    await executor.prepare(setup, { commit: base, environment: id });
    ensureDir(subject.layout.socketDir(id), 0o755);
    const command = subject.script("command", { append: { installed: "by set-up" } });
    const steps = [{ name: "install", folder: "", need: "required", command }];
    await executor.start(id, () => ({ ...conversation, kind: "setup", install: { steps } }));
    expect(await wait(setup)).toMatchObject({ ended: "exit", exit_code: 0 });
    await executor.removeSandbox(id);
    const save = () => executor.saveEnvironment(setup, { commit: base, folders: [] });
    expect(await save()).toEqual(await save());
    expect(await executor.listEnvironments()).toEqual([id]);

    const environment = { toolchains: [], project: id, env: {}, path: [] };
    const ref = await finished({ show: "installed" }, { environment: id }, { environment });
    await executor.removeSandbox(ref.run);
    expect([read(ref), (await collect(ref)).commit]).toEqual(["by set-up", undefined]);
    await executor.removeEnvironmentChanges(ref.run);
    await executor.removeEnvironment(id);
    expect(await executor.listEnvironments()).toEqual([]);
  });
}
