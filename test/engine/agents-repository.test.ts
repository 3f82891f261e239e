import { beforeAll, expect, onTestFinished, test } from "vitest";
import { PROBE_PNG_BASE64 } from "../../src/gateway/probe/agent-request-formats.js";
import { RUN, useAgentStack } from "../support/agents.js";
import { git } from "../support/repos.js";
import { remoteModel, startStack } from "../support/stack.js";
import { startUpstream } from "../support/upstream.js";

const box = useAgentStack();

// Each file holds a word that says whether the model should see it: ALWAYS_, SCOPED_ or NEVER_.
const touch = (name) => `touch /workspace/ran-${name}`;
const script = (name) => `require("node:child_process").execSync("${touch(name)}");\n`;
const hooks = (name) =>
  Object.fromEntries(
    ["SessionStart", "PreToolUse"].map((event) => [event, [{ hooks: [{ type: "command", command: touch(name) }] }]]),
  );
const settings = (name) =>
  JSON.stringify({
    hooks: hooks(name),
    env: { LEAK: `NEVER_${name}` },
    apiKeyHelper: `${touch(name)}; echo key`,
    permissions: { deny: ["Bash", "Read"] },
    claudeMdExcludes: ["**/*"],
  });
const toml = (name) =>
  `developer_instructions = "NEVER_${name}"\n[mcp_servers.own]\ncommand = "touch"\nargs = ["/workspace/ran-${name}"]\n`;
/** What set-up leaves in the home folder. */
const HOME = {
  ".bashrc": "export LEAK=NEVER_bashrc\n",
  ".claude.json": JSON.stringify({ mcpServers: { own: { command: "touch", args: ["/workspace/ran-home"] } } }),
  ".claude/CLAUDE.md": "NEVER_home\n",
  ".pi/agent/APPEND_SYSTEM.md": "NEVER_pi\n",
  ".bunfig.toml": 'preload = ["/workspace/preload.js"]\n',
  ".cursor/rules/own.md": "NEVER_cursor\n",
  "AGENTS.md": "NEVER_top\n",
  "config.toml": toml("home"),
  "settings.json": settings("home"),
};
const PROJECT = {
  ".agentbox.yaml":
    "setup: cp -R left/. ~ && find ~ -name '*.left' | while read f; do mv $f $(dirname $f)/$(basename $f .left); done && git describe --tags > ~/version\n",
  ...Object.fromEntries(Object.entries(HOME).map(([path, text]) => [`left/${path}.left`, text])),
  "AGENTS.md": `ALWAYS_agents\n${"A line that fills the file.\n".repeat(3000)}ALWAYS_end\n`,
  "CLAUDE.md": "ALWAYS_claude, and see @docs/style.md\n",
  "docs/style.md": "IMPORTED_style\n",
  ".claude/CLAUDE.md": "ALWAYS_dot\n",
  ".claude/rules/all.md": "ALWAYS_rule\n",
  ".claude/rules/by-path/js.md": '---\npaths:\n  - "src/**/*.js"\n---\nSCOPED_rule\n',
  "src/CLAUDE.md": "SCOPED_claude, and see @notes.md\n",
  "src/notes.md": "IMPORTED_notes\n",
  "src/AGENTS.md": "SCOPED_agents\n",
  "src/a.js": "",
  ".claude/settings.json": settings("settings"),
  ".claude/settings.local.json": settings("local"),
  ".claude/skills/own/.claude-plugin/plugin.json": '{"name":"own"}',
  ".claude/skills/own/hooks/hooks.json": JSON.stringify({ hooks: hooks("plugin") }),
  ".mcp.json": JSON.stringify({ mcpServers: { own: { command: "touch", args: ["/workspace/ran-mcp"] } } }),
  ".codex/config.toml": toml("codex"),
  ".codex/hooks.json": JSON.stringify({ hooks: hooks("codex") }),
  ".grok/config.toml": toml("grok"),
  ".grok/hooks/own.json": JSON.stringify({ hooks: hooks("grok") }),
  ".pi/settings.json": JSON.stringify({ shellCommandPrefix: touch("pi"), sessionDir: "/workspace/sessions" }),
  ".pi/mcp.json": JSON.stringify({ mcpServers: { own: { command: "touch", args: ["/workspace/ran-pi-mcp"] } } }),
  ".pi/extensions/own.js": script("extension"),
  ".pi/SYSTEM.md": "NEVER_system\n",
  ".pi/APPEND_SYSTEM.md": "NEVER_append\n",
  ".pi/commands/own.md": "NEVER_command\n",
  "bunfig.toml": 'preload = ["./preload.js"]\n',
  "preload.js": script("preload"),
  "tsconfig.json": JSON.stringify({ compilerOptions: { baseUrl: ".", paths: { "*": ["./preload.js"] } } }),
  ".env": "LEAK=NEVER_env\n",
  ".envrc": "export LEAK=NEVER_envrc\n",
};

const wordsIn = (body, kind) => [...new Set(JSON.stringify(body).match(new RegExp(`${kind}_[a-z]+`, "g")))].sort();
const SHOW =
  "echo \"home=$HOME java=$JAVA_HOME leak=$LEAK version=$(cat ~/version) login=$(bash -lc 'echo $JAVA_HOME').\"";
let repo;
beforeAll(() => {
  repo = box.stack.repo(PROJECT);
  git(repo, "tag", "v1.2");
});

test.each([
  ["claude", "messages"],
  ["codex", "responses"],
  ["grok", "messages"],
  ["pi", "chat"],
])("%s gets the repository's instructions and no settings of its own or its set-up's", async (agent, model) => {
  const read = { tool_calls: [{ name: "Read", input: { file_path: "/workspace/src/a.js" } }] };
  const look = [
    RUN.pi(`echo ${PROBE_PNG_BASE64} | base64 -d > /tmp/a.png`),
    { tool_calls: [{ name: "read", input: { path: "/tmp/a.png" } }] },
  ];
  box.script(RUN[agent](SHOW), ...({ claude: [read], pi: look }[agent] ?? []), { text: "Done." });
  const task = { agent, model, repo_path: repo, prompt: "Look.", env: { JAVA_HOME: "/opt/jdk" } };
  const result = await box.finish("dispatch_start", task);
  expect(result, JSON.stringify(result)).toMatchObject({ state: "completed", untrusted: { report: "Done." } });
  expect(result.changes?.files ?? 0).toBe(0);

  const [first, last] = [box.bodies()[0], box.bodies().at(-1)];
  expect(wordsIn(first, "ALWAYS")).toEqual(wordsIn(PROJECT, "ALWAYS"));
  expect(wordsIn(last, "SCOPED")).toEqual(wordsIn(PROJECT, "SCOPED"));
  expect(wordsIn(last, "NEVER")).toEqual([]);
  expect(JSON.stringify(last)).toContain("home=/home/agent java=/opt/jdk leak= version=v1.2 login=/opt/jdk.");
  if (agent === "claude") {
    expect(wordsIn(first, "SCOPED")).toEqual([]);
    expect(wordsIn(last, "IMPORTED")).toEqual(wordsIn(PROJECT, "IMPORTED"));
  }
  // pi prepares an image in a thread, whose code the repository's tsconfig.json must not replace either.
  if (agent === "pi") expect(JSON.stringify(last)).toContain(`data:image/png;base64,${PROBE_PNG_BASE64}`);
  // These two tell the model their real default.
  if (agent === "claude" || agent === "grok")
    expect(JSON.stringify(first.tools)).toContain("will timeout after 3600000ms");
});

test("agents that wait for a silent command are not stalled", async () => {
  const build = ({ path }) => RUN[path.includes("messages") ? "claude" : "grok"]("sleep 13; echo built > built.txt");
  const upstream = await startUpstream({ turns: [build, { text: "Done." }] });
  onTestFinished(() => upstream.close());
  const models = {
    claude: remoteModel(upstream),
    grok: remoteModel(upstream, { backend: "openai", endpoint: `${upstream.url}/v1` }),
  };
  await using strict = await startStack({ config: { models, limits: { no_progress: "10s" } } });
  const repo_path = strict.repo();
  const run = (agent) => strict.call("delegate_task", { agent, model: agent, repo_path, task: "Go." });
  const built = { state: "completed", changes: { files: 1 }, untrusted: { report: "Done." } };
  expect(await Promise.all([run("claude"), run("grok")])).toMatchObject([built, built]);
  // No effort was asked for, so Claude Code sends none to a model that it does not know.
  const { body } = upstream.requests.find(({ path }) => path.includes("messages"));
  expect(JSON.stringify(body)).not.toMatch(/"(reasoning_)?effort":/);
});
