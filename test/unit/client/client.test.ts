import { symlinkSync, writeFileSync } from "node:fs";
import { join, relative } from "node:path";
import { describe, expect, test, vi } from "vitest";
import { AgentboxError, createClient } from "../../../src/client/index.js";
import {
  COMPLETED,
  HANDLE,
  INVOCATION,
  neverEnds,
  RUNNING,
  startApiDouble,
  testFolder,
} from "../../support/api-double.js";

const TASK = { task: "Fix it", repo_path: "/srv/repos/app" };
const until = (check) => vi.waitFor(check, { timeout: 20_000 });

async function daemonInDefaultFolder() {
  const api = await startApiDouble();
  const env = { XDG_DATA_HOME: testFolder() };
  symlinkSync(api.dataDir, join(env.XDG_DATA_HOME, "agentbox"));
  const config = join(testFolder(), "agentbox.yaml");
  const listBy = (text) => {
    writeFileSync(config, text);
    return createClient({ config, env }).listModels();
  };
  return { api, listBy };
}

describe("finding the daemon", () => {
  test("by AGENTBOX_URL before AGENTBOX_DATA, on a socket or a port, with the token", async () => {
    const api = await startApiDouble();
    const env = { AGENTBOX_DATA: testFolder(), AGENTBOX_API_TOKEN: "made-up" };
    for (const url of [`unix:${api.socket}`, `unix://${api.socket}`]) {
      await createClient({ env: { ...env, AGENTBOX_URL: url } }).listModels();
    }
    await api.stop();
    const url = await api.start({ host: "127.0.0.1", port: 0 });
    expect(await createClient({ env, url }).listModels()).toMatchObject({ default: "smoke" });
    expect(api.tokens).toEqual(Array(3).fill("Bearer made-up"));
  });

  test("by the config, however data_dir is written, and despite a later mistake in it", async () => {
    const api = await startApiDouble();
    const config = join(testFolder(), "agentbox.yaml");
    const models = { smoke: { backend: "script", script: "turns.yaml" } };
    for (const text of [
      `{ data_dir: ${api.dataDir}, repos_root: [/srv/repos], models: ${JSON.stringify(models)} }`,
      JSON.stringify({ data_dir: api.dataDir, modles: {} }, null, 2),
      `data_dir: ${api.dataDir}\nmodels: [ {\n  "unclosed`,
      `limits:\n    timeout: 5m\n  max_turns: a: b\ndata_dir: ${api.dataDir}\n`,
      `models: { smoke: [unclosed\ndata_dir: ${api.dataDir}\n`,
      `default_model: "unclosed\ndata_dir: ${api.dataDir}\n`,
      Buffer.from(`# Café\ndata_dir: ${api.dataDir}\n`, "latin1"),
      `data_dir: "${api.dataDir}/" # here\r\nmodles: {}\r\n`,
    ]) {
      writeFileSync(config, text);
      expect(await createClient({ config, env: {} }).listModels()).toMatchObject({ default: "smoke" });
    }
    await api.stop();
    await expect(createClient({ config, env: {} }).listModels()).rejects.toThrow(
      `${config}:2: modles is not a known key.`,
    );
  });

  test("in the default folder if the config names none, but not if the key is misspelt", async () => {
    const { listBy } = await daemonInDefaultFolder();
    const listWith = (line) => listBy(`${line}\nmodels: { smoke: { backend: script, script: turns.yaml } }\n`);
    expect(await listWith("# data_dir: /elsewhere")).toMatchObject({ default: "smoke" });
    await expect(listWith("data-dir: /elsewhere")).rejects.toThrow("data-dir is not a known key");
  });

  test("by a JSON config that names no folder, but not by one that names it wrongly", async () => {
    const { api, listBy } = await daemonInDefaultFolder();
    const listWith = (fields) =>
      listBy(JSON.stringify({ models: { smoke: { backend: "script", script: "t.yaml" } }, ...fields }));
    // It has no repos_root, so reading it whole would refuse it.
    expect(await listWith({})).toMatchObject({ default: "smoke" });
    await expect(listWith({ dataDir: api.dataDir })).rejects.toThrow("dataDir is not a known key");
    for (const data_dir of [relative(".", api.dataDir), 5]) {
      await expect(listWith({ data_dir })).rejects.toThrow("data_dir must be");
    }
  });

  test.each(["api.sock", "unix:api.sock", "ftp://localhost", "http://localhost/v1"])(
    "refuses the URL %s",
    async (url) => {
      await expect(createClient({ url, env: {} }).listModels()).rejects.toMatchObject({ code: "invalid_config" });
    },
  );

  test("says at once that it is not running, also to a wait", async () => {
    const client = createClient({ env: { AGENTBOX_DATA: testFolder() } });
    const expected = { code: "daemon_unavailable", message: expect.stringMatching(/not running.*agentbox up/) };
    await expect(client.delegateTask(TASK)).rejects.toMatchObject(expected);
    await expect(client.dispatchWait({ handle: HANDLE })).rejects.toMatchObject(expected);
  });
});

describe("delegating", () => {
  test("is a start and a wait on that invocation, with the handle in the first progress", async () => {
    const api = await startApiDouble();
    const progress = [];
    const options = { onProgress: (report) => progress.push(report) };
    expect(await createClient(api).delegateTask({ ...TASK, label: "x" }, options)).toEqual(COMPLETED);
    expect(api.calls.map(({ name, request }) => [name, request])).toEqual([
      ["dispatch_start", { agent: "claude", prompt: "Fix it", repo_path: TASK.repo_path, label: "x" }],
      ["dispatch_wait", { invocation_id: INVOCATION }],
    ]);
    expect(progress[0].handle).toBe(HANDLE);
  });

  test.each([
    [{ wait: "5" }, {}, "invalid_request", /^wait must be a duration/],
    [{ task: " " }, {}, "invalid_request", /^task is empty/],
    [{ task: "x".repeat(20 << 20) }, {}, "invalid_request", /is over 1 MiB/],
    [{ repo_path: "app" }, {}, "invalid_request", /^repo_path must be an absolute path/],
    [{}, { AGENTBOX_RUN: "0123456789ab" }, "nested_start", /inside its sandbox/],
  ])("starts nothing when refused (%#)", async (change, env, code, sentence) => {
    const api = await startApiDouble();
    const error = await createClient({ env: { ...api.env, ...env } })
      .delegateTask({ ...TASK, ...change })
      .catch((thrown) => thrown);
    expect(error).toBeInstanceOf(AgentboxError);
    expect(error).toMatchObject({ code, message: expect.stringMatching(sentence) });
    expect(api.calls).toEqual([]);
  });

  test("an abort during the start still learns the handle", async () => {
    const abort = new AbortController();
    const api = await startApiDouble({
      dispatch_start: () => {
        abort.abort(new Error("enough"));
        return RUNNING;
      },
    });
    const onProgress = vi.fn();
    await expect(createClient(api).delegateTask(TASK, { signal: abort.signal, onProgress })).rejects.toThrow("enough");
    expect(onProgress).toHaveBeenCalledWith(expect.objectContaining({ handle: HANDLE }));
  });
});

describe("a wait that loses the daemon", () => {
  test("goes on with the same invocation, and what is left of its time, once the daemon is back", async () => {
    const answers = { dispatch_wait: neverEnds };
    const api = await startApiDouble(answers);
    const waiting = createClient(api).dispatchWait({ handle: HANDLE, wait: "10m" });
    await until(() => expect(api.calls).toHaveLength(2));
    await api.stop();
    answers.dispatch_wait = () => COMPLETED;
    await api.start();
    expect(await waiting).toEqual(COMPLETED);
    const [, before, after] = api.requestsTo("dispatch_wait");
    expect(after).toEqual({ invocation_id: INVOCATION, wait: expect.any(String) });
    expect(Number.parseFloat(after.wait)).toBeLessThan(Number.parseFloat(before.wait));
  });

  test("gives up in the end, and names the handle", async () => {
    const api = await startApiDouble({ dispatch_wait: neverEnds });
    const waiting = createClient({ ...api, reconnectMs: 1 })
      .delegateTask(TASK)
      .catch((error) => error);
    await until(() => expect(api.calls).toHaveLength(2));
    await api.stop();
    expect(await waiting).toMatchObject({
      code: "daemon_unavailable",
      message: expect.stringContaining(`dispatch wait ${HANDLE}`),
    });
  });
});
