import { Client } from "@modelcontextprotocol/client";
import { StdioClientTransport } from "@modelcontextprotocol/client/stdio";
import { expect, onTestFinished, test, vi } from "vitest";
import { publicApi } from "../../../src/contract/public/api.js";
import { delegateRequestSchema } from "../../../src/contract/public/requests.js";
import { COMPLETED, FAILED, HANDLE, neverEnds, startApiDouble, testFolder } from "../../support/api-double.js";
import { CLI, QUICK_START, runCli } from "../../support/spawn-cli.js";

const until = (check) => vi.waitFor(check, { timeout: 20_000 });
const DELEGATE = { name: "delegate_task", arguments: { task: "Fix it" } };

async function connect(env, cwd, options = {}) {
  const client = new Client({ name: "test", version: "1" }, options);
  await client.connect(
    new StdioClientTransport({ command: process.execPath, args: [...QUICK_START, CLI, "mcp"], env, cwd }),
  );
  onTestFinished(() => client.close());
  return client;
}

test("lists its tools with no daemon and no config, and then says what is missing", async () => {
  const HOME = testFolder();
  const client = await connect({ HOME, AGENTBOX_DATA: HOME }, HOME);
  const tools = Object.fromEntries((await client.listTools()).tools.map((tool) => [tool.name, tool]));
  const forPlanners = Object.keys(publicApi).filter(
    (name) =>
      !/^((load|unload|probe)_model|cleanup_merged|list_active|gpu_history|explain_task|read_steps|read_patch|drain|gc|read_log|get_stats|onboard_repository|cancel_check|integrate_branches|\w+_evaluations?|retry_task|describe_caller|list_plans|read_(review|conversation|diff|plan))$/.test(
        name,
      ),
  );
  expect(Object.keys(tools).sort()).toEqual(forPlanners.sort());
  expect(Object.keys(tools.delegate_task.inputSchema.properties)).toEqual(
    Object.keys(delegateRequestSchema.omit({ upload: true }).shape),
  );
  expect(tools.dispatch_continue.inputSchema.required).toEqual(["handle"]);
  expect(JSON.stringify(Object.values(tools)).length).toBeLessThan(20_000);
  expect(tools.delegate_task.description).not.toContain("run_checks");
  expect(tools.dispatch_wait.annotations.readOnlyHint).toBe(true);
  expect(tools.cleanup_delegation.annotations.destructiveHint).toBe(true);
  expect(await client.callTool(DELEGATE)).toMatchObject({
    isError: true,
    structuredContent: { code: "daemon_unavailable" },
  });
  expect((await client.callTool({ name: "delegate_task" })).structuredContent.error).toBe("task is required.");
});

test.each(["legacy", "auto"])(
  "delegates on the current folder, and waits longer for a caller that takes progress (%s)",
  async (mode) => {
    const api = await startApiDouble();
    const client = await connect(api.env, api.dataDir, { versionNegotiation: { mode } });
    const result = await client.callTool({ ...DELEGATE, arguments: { task: "Fix it", model: null } });
    expect(result.structuredContent).toEqual(COMPLETED);
    expect(JSON.parse(result.content[0].text)).toEqual(COMPLETED);
    expect(api.calls[0].request).toEqual({ agent: "claude", prompt: "Fix it", repo_path: api.dataDir });

    await client.callTool(DELEGATE, { onprogress: () => {} });
    const [short, long] = api.requestsTo("dispatch_wait").map(({ wait }) => Number.parseFloat(wait));
    expect([Math.ceil(short / 25), Math.ceil(long / 60)]).toEqual([2, 30]);
  },
);

test("a failed run is a result, and a refusal is an error of one sentence", async () => {
  const api = await startApiDouble({ dispatch_wait: () => FAILED });
  const client = await connect(api.env, api.dataDir);
  const failed = await client.callTool(DELEGATE);
  expect([failed.isError, failed.structuredContent]).toEqual([undefined, FAILED]);
  for (const [change, text] of [
    [{ repo_path: "app" }, "repo_path must be an absolute path."],
    [{ max_turns: "3" }, "max_turns must be a number."],
    [{ wait: 5 }, "wait must be a duration with a unit, such as 45s, 20m or 2h."],
    [{ modle: "x" }, "modle is not a known key."],
    [{ task: "x".repeat(11 << 20) }, "The request is over 1 MiB; make it shorter."],
  ]) {
    const refused = await client.callTool({ ...DELEGATE, arguments: { task: "Fix it", ...change } });
    expect(refused).toMatchObject({
      isError: true,
      content: [{ text }],
      structuredContent: { code: "invalid_request" },
    });
  }
  expect(api.requestsTo("dispatch_start")).toHaveLength(1);
});

test("sends rising progress, and a dropped call ends only the wait", async () => {
  const api = await startApiDouble({ dispatch_wait: neverEnds });
  const client = await connect(api.env, api.dataDir);
  const drop = new AbortController();
  const seen = [];
  const calling = client.callTool(DELEGATE, { signal: drop.signal, onprogress: (progress) => seen.push(progress) });
  await until(() => expect(seen).toMatchObject([{ progress: 1 }, { progress: 2, message: `${HANDLE}: turn 2` }]));
  drop.abort();
  await expect(calling).rejects.toThrow();
  await until(() => expect(api.calls[1].signal.aborted).toBe(true));
  expect((await client.callTool({ name: "list_models" })).structuredContent.default).toBe("smoke");
  expect(api.calls.map(({ name }) => name)).toEqual(["dispatch_start", "dispatch_wait", "list_models"]);
});

test("exits when stdin ends, having printed nothing of its own", async () => {
  expect(await runCli(["mcp"], { stdin: "not JSON\n" })).toMatchObject({ code: 0, stdout: "" });
});
