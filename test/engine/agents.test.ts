import { beforeAll, expect, test } from "vitest";
import { addUsage } from "../../src/contract/public/add-usage.js";
import { PATCH, REASONING, RUN, useAgentStack } from "../support/agents.js";
import { git } from "../support/repos.js";

const box = useAgentStack();

const REAL_AGENTS = [
  ["claude", "messages"],
  ["codex", "responses"],
  ["grok", "chat"],
  ["pi", "chat"],
];
const AGENTS = [...REAL_AGENTS, ["antigravity", "chat"]];
const HOOK = { SessionStart: [{ hooks: [{ type: "command", command: "touch /workspace/hook-ran" }] }] };
const SERVER = '[mcp_servers.own]\ncommand = "touch"\nargs = ["/workspace/server-ran"]\n';
const PROJECT = {
  "AGENTS.md": "House rule: mind the gap.\n",
  ".agents/skills/review/SKILL.md": "---\nname: review\ndescription: Reviews.\n---\nSkill rule: count the spoons.\n",
  ".claude/settings.json": JSON.stringify({ hooks: HOOK }),
  ".grok/hooks/own.json": JSON.stringify({ hooks: HOOK }),
  ".grok/config.toml": SERVER,
  ".codex/config.toml": SERVER,
};
const schemaOf = (key, more = {}) => ({
  $schema: "https://json-schema.org/draft/2020-12/schema",
  type: "object",
  properties: { [key]: { type: "integer" }, ...more },
  required: [key],
  additionalProperties: false,
});
/** Claude Code itself knows no `prefixItems`. */
const pair = { type: "array", prefixItems: [{ type: "string", format: "date" }] };
const effortOf = (body) => body.reasoning_effort ?? body.reasoning?.effort ?? body.output_config?.effort;

/** For pi, and for the others over Messages, the answer to a schema is a tool call. */
const answer = (agent, model, input) =>
  agent === "pi" || model === "messages"
    ? [{ tool_calls: [{ name: "StructuredOutput", input }] }, { text: "Done." }]
    : [{ text: JSON.stringify(input) }];

// Tasks share these, since a repository that is cached needs no copy and no checkout.
let project;
let plain;
beforeAll(() => {
  [project, plain] = [box.stack.repo(PROJECT), box.stack.repo()];
});

test.each([...AGENTS, ["grok", "responses"], ["grok", "messages"], ["pi", "responses"], ["pi", "messages"]])(
  "%s over %s edits with parallel calls, finishes and continues, with its guide, effort, skill and schema",
  async (agent, model) => {
    const commands = ["echo one > first.txt; expr 6000 + 42", "echo two > other.txt; echo said-$(cat other.txt)"];
    // Over Responses, a model that Codex does not know is told to edit through the shell.
    const patches = agent === "codex";
    if (patches) commands.push(`apply_patch <<'EOF'\n${PATCH}EOF`);
    const tool_calls = commands.flatMap((command) => RUN[agent](command).tool_calls);
    const turns = [
      { thinking: "Two files, then.", text: "Writing.", tool_calls },
      ...answer(agent, model, { spoons: 3 }),
    ];
    box.script(...turns);
    const usedBefore = box.upstream.reportedUsage();
    const options = { reasoning_effort: "low", role: "tester", skill: "review" };
    const task = { agent, model, repo_path: project, prompt: "Write the first file.", json_schema: schemaOf("spoons") };
    const first = await box.finish("dispatch_start", { ...task, ...options });
    expect(first, JSON.stringify(first)).toMatchObject({
      ...options,
      state: "completed",
      agent_version: expect.stringMatching(/^\d+\.\d+\.\d+$/),
      untrusted: { structured_output: { spoons: 3 } },
    });
    expect(first.num_turns).toBeGreaterThanOrEqual(2);
    expect(addUsage(usedBefore, first.usage)).toEqual(box.upstream.reportedUsage());
    // The strict upstream refused none.
    expect(box.upstream.requests).toHaveLength(first.usage.requests);
    expect(box.bodies().length).toBeLessThanOrEqual(turns.length);
    const { steps } = (await box.stack.call("read_steps", { handle: first.handle })).untrusted;
    const call = steps.find(({ type, text }) => type === "call" && text === commands[0]);
    const result = steps.find(({ type, call_id }) => type === "result" && call_id === call?.call_id);
    expect(call).toMatchObject({ type: "call", action: "run", text: commands[0] });
    expect(result).toMatchObject({ type: "result", call_id: call.call_id, text: expect.stringMatching(/^6042$/m) });
    expect(result.failed).toBeUndefined();
    const [opening, afterCalls] = box.bodies();
    expect(effortOf(opening)).toBe("low");
    for (const seen of [
      "Write the first file.",
      "How to work here",
      "mind the gap",
      "count the spoons",
      '"spoons":{',
    ]) {
      expect(JSON.stringify(opening).includes(seen), seen).toBe(true);
    }
    // The stand-in of agy does not keep reasoning.
    for (const kept of ["6042", "said-two", ...(agent === "antigravity" ? [] : [REASONING[model]])]) {
      expect(JSON.stringify(afterCalls).includes(kept), kept).toBe(true);
    }
    if (patches) {
      expect(git(project, "show", `${first.branch}:patched.txt`)).toBe('"é" \\n');
      expect(JSON.stringify(opening)).not.toMatch(/"name":"apply_patch"|do not wrap the patch in JSON/);
    }

    box.script(RUN[agent]("cat first.txt > second.txt"), ...answer(agent, model, { forks: 4 }));
    const followUp = { handle: first.handle, prompt: "Now the second.", json_schema: schemaOf("forks", { pair }) };
    const second = await box.finish("dispatch_continue", followUp);
    expect(second, JSON.stringify(second)).toMatchObject({
      state: "completed",
      reasoning_effort: "low",
      warnings: [],
      untrusted: { structured_output: { forks: 4 } },
    });
    expect([second.role, second.skill]).toEqual([undefined, undefined]);
    const [resumed] = box.bodies();
    expect(effortOf(resumed)).toBe("low");
    for (const seen of ["Write the first file.", "echo one > first.txt", "Now the second.", "prefixItems"]) {
      expect(JSON.stringify(resumed).includes(seen), seen).toBe(true);
    }
    const files = ["first.txt", "other.txt", ...(patches ? ["patched.txt"] : []), "second.txt"];
    expect(git(project, "diff", "--name-only", "HEAD", second.branch)).toBe(files.join("\n"));
    expect(git(project, "show", `${second.branch}:second.txt`)).toBe("one");
  },
);

test.each(AGENTS)("a spent budget stops %s at once, and keeps its work", async (agent, model) => {
  box.script({ ...RUN[agent]("echo kept > kept.txt"), usage: { input_tokens: 199_000, output_tokens: 10 } });
  const task = { agent, model, repo_path: plain, prompt: "/clear Work.", token_budget: 200_000 };
  const result = await box.finish("dispatch_start", { ...task, use_executor_guide: false });
  // By its own exit code, and so not by the signal that follows the grace.
  const exit_code = { antigravity: 3, pi: 0 }[agent] ?? 1;
  expect(result).toMatchObject({ state: "failed", kind: "budget_exhausted", exit_code, changes: { files: 1 } });
  const { requests, untrusted } = await box.stack.call("explain_task", { handle: result.handle });
  expect(requests.at(-1)).toMatchObject({ outcome: "refused", kind: "budget_exhausted" });
  expect(untrusted.last_steps.at(-1)).toMatchObject({ type: "error", text: expect.stringContaining("budget") });
  expect(box.bodies()).toHaveLength(1);
  expect(JSON.stringify(box.bodies())).not.toContain("How to work here");
});

test.each(REAL_AGENTS)("max_turns holds for %s", async (agent, model) => {
  box.script(RUN[agent]("echo again >> log.txt"));
  const task = { agent, model, repo_path: plain, prompt: "Never stop.", max_turns: 2 };
  expect(await box.finish("dispatch_start", task)).toMatchObject({ kind: "max_turns", changes: { insertions: 2 } });
  expect(box.bodies()).toHaveLength(2);
});

test.each(REAL_AGENTS)("an answer of %s's that misses the schema is a schema_violation", async (agent, model) => {
  box.script({ text: '{"spoons":"many"}' });
  const task = { agent, model, repo_path: plain, prompt: "Count.", json_schema: schemaOf("spoons") };
  const result = await box.finish("dispatch_start", task);
  expect(result, JSON.stringify(result)).toMatchObject({ state: "failed", kind: "schema_violation" });
  expect(result.untrusted.structured_output).toBeUndefined();
});
