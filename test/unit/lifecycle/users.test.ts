import { randomUUID } from "node:crypto";
import { Client, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";
import { afterAll, expect, test } from "vitest";
import { createClient } from "../../../dist/client/index.js";
import { dataDirLayout } from "../../../dist/config/data-dir-layout.js";
import { ApiTokens } from "../../../dist/server/access/tokens.js";
import { freePort } from "../../support/http.js";
import { startMemoryStack, until } from "../../support/memory-stack.js";

const users = {
  alice: { uid: 41001, gid: 41001, repos_root: "/srv/repos", models: ["smoke", "single"] },
  bob: { uid: 41002, gid: 41002, repos_root: "/srv/repos", daily_cap: { tokens: 9000 } },
};
const scripted = { backend: "script", script: "turns.yaml" };
const models = { single: { ...scripted, max_agents: 1 }, other: scripted };
const port = await freePort();
const stack = await startMemoryStack({ config: { users, models, http: { listen: port } } });

function createAccount(user) {
  const grant = { user, uid: users[user]?.uid, admin: user === undefined };
  const { token } = new ApiTokens(dataDirLayout(stack.dataDir)).create(grant);
  return { token, api: createClient({ url: `unix:${stack.socket}`, token, env: {} }), repo: stack.repo() };
}
const [alice, bob, admin] = ["alice", "bob", undefined].map(createAccount);

const bobsMcp = new Client({ name: "planner", version: "1" });
const requestInit = { headers: { authorization: `Bearer ${bob.token}` } };
await bobsMcp.connect(new StreamableHTTPClientTransport(new URL(`http://127.0.0.1:${port}/mcp`), { requestInit }));
afterAll(async () => {
  await bobsMcp.close();
  await stack.close();
});

const writeFile = ({ write }) => write("a", "a\n");
const shell = ({ repo }, program, options = {}) => ({
  agent: "shell",
  repo_path: repo,
  task: stack.agent(program),
  ...options,
});

test("another's task answers exactly as one that never was", async () => {
  const [hers, his] = await Promise.all([alice, bob].map((user) => user.api.delegateTask(shell(user, writeFile))));
  const callTool = async ([name, parameters]) => {
    const { isError, content } = await bobsMcp.callTool({ name, arguments: parameters });
    if (isError) throw new Error(content[0].text);
  };
  const answers = ({ handle, invocation_id }) => {
    const calls = [
      ...["dispatch_inspect", "dispatch_wait", "dispatch_cancel"].map((name) => [name, { handle }]),
      ["dispatch_inspect", { invocation_id }],
      ["dispatch_output", { handle, artifact: "diff" }],
      ["dispatch_continue", { handle, prompt: "cat a" }],
      ["dispatch_output", { handle: his.handle, artifact: "diff", run_id: hers.runs[0].run_id }],
      ["cleanup_delegation", { repo_path: his.repo, branch: `agent/${handle}`, force: true }],
    ];
    const reads = [
      ...["explain_task", "read_conversation", "retry_task"].map((name) => [name, { handle }]),
      ...["explain_task", "read_conversation", "read_steps", "read_patch", "read_diff"].map((name) => [
        name,
        { invocation_id },
      ]),
      ...["read_steps", "read_patch", "read_diff"].map((name) => [
        name,
        { handle: his.handle, run_id: hers.runs[0].run_id },
      ]),
      ["read_review", { id: handle }],
    ].map((call) => bob.api.call(...call));
    const anonymous = ({ message }) => message.replace(handle, "H").replace(invocation_id, "I");
    return Promise.all([...calls.map(callTool), ...reads].map((answer) => answer.then(() => "granted", anonymous)));
  };
  const refusals = await answers(hers);
  expect(refusals).not.toContain("granted");
  expect(refusals).toEqual(await answers({ handle: "brisk-otter-0000", invocation_id: randomUUID() }));
});

test("a batch is its user's and the admin's", async () => {
  const { batch_id } = await alice.api.delegateBatch({ tasks: [shell(alice, writeFile)] });
  for (const name of ["dispatch_wait", "dispatch_inspect", "dispatch_cancel", "explain_task", "read_plan"])
    await expect(bob.api.call(name, { batch_id })).rejects.toMatchObject({ code: "not_found" });
  const usersSeenBy = async ({ api }) => {
    const [{ plans }, { items }] = await Promise.all(["list_plans", "read_review"].map((name) => api.call(name, {})));
    return [plans, items].map((list) => [...new Set(list.map(({ user }) => user))].sort());
  };
  expect(await usersSeenBy(bob)).toEqual([[], ["bob"]]);
  expect(await usersSeenBy(admin)).toEqual([["alice"], ["alice", "bob"]]);
  expect(await admin.api.dispatchWait({ batch_id })).toMatchObject({ batch: { batch_id, state: "completed" } });
  expect(await admin.api.explainTask({ batch_id })).toMatchObject({ user: "alice", cause: "Every task passed." });
});

test("models and daily caps are each user's own", async () => {
  const batch = { tasks: [shell(alice, writeFile, { escalate: ["other"] })] };
  await expect(alice.api.delegateBatch(batch)).rejects.toThrow("alice may not use the model other");
  const { handle } = await alice.api.delegateTask(shell(alice, writeFile));
  const followUp = alice.api.dispatchContinue({ handle, prompt: "Go on.", model: "other" });
  await expect(followUp).rejects.toThrow("alice may not use the model other");
  const overTheCap = { max_tokens: 16, messages: [{ role: "user", content: "word ".repeat(20_000) }] };
  const ask = async ({ callGateway }) => ((await callGateway(overTheCap)).status === 200 ? 0 : 1);
  expect(await bob.api.delegateTask(shell(bob, ask))).toMatchObject({
    kind: "daily_cap",
    error: expect.stringContaining("bob"),
  });
});

test("one user's 50 queued tasks do not hold up the other's one, which comes over HTTP MCP", async () => {
  const model = "single";
  const hold = ({ print, untilReleased }) => {
    print("up\n");
    return untilReleased();
  };
  const first = await alice.api.delegateTask(shell(alice, hold, { model, wait: "0s" }));
  await until(() => stack.stdoutOf(first));
  const tasks = Array.from({ length: 50 }, () => ({ task: stack.agent(hold) }));
  await alice.api.delegateBatch({ repo_path: alice.repo, agent: "shell", model, tasks, wait: "0s" });
  await until(async () => (await admin.api.listModels()).models[model].queue === 50);

  const progress = [];
  const call = { name: "delegate_task", arguments: shell(bob, writeFile, { model }) };
  const single = bobsMcp.callTool(call, { onprogress: ({ message }) => progress.push(message) });
  await until(() => progress.some((message) => message.includes("number 1 in line")));
  stack.release(first);
  expect((await single).structuredContent.state).toBe("completed");
  expect((await alice.api.listDelegations({ state: "running", limit: 100 })).delegations).toHaveLength(50);
});
