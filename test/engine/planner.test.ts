import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import { afterAll, beforeAll, expect, test } from "vitest";
import { SANDBOX } from "../../dist/contract/internal/sandbox-paths.js";
import { requiredImageTags } from "../../dist/launcher/executors/docker/images/built-in-images.js";
import { PACKAGE_ROOT } from "../../dist/util/package-root-and-version.js";
import { startStack } from "../support/stack.js";
import { startUpstream } from "../support/upstream.js";

const TOOL = "mcp__agentbox__delegate_task";
/** Enough to fill a result, and dense in tokens. */
const FLOOD = `python3 -c 'print(("漢字\\n" + "語1," * 24 + "\\n") * 5000)' | tee big.txt; echo THE-END`;
const RELAY = `require("net").createServer((c) => c.pipe(require("net").connect("/model.sock")).on("error", () => {}).pipe(c).on("error", () => {})).listen(6400, "127.0.0.1", () => console.log("up"))`;

let stack;
let upstream;
let modelSocket;

beforeAll(async () => {
  stack = await startStack();
  const input = { agent: "shell", repo_path: stack.repo(), task: FLOOD };
  upstream = await startUpstream({
    handler: ({ body }) =>
      body.messages.some(({ role }) => role === "assistant")
        ? { text: "Reviewed." }
        : { tool_calls: [{ name: TOOL, input }] },
  });
  modelSocket = createServer((request, response) => {
    const { method, headers } = request;
    const forwarded = httpRequest(`${upstream.url}${request.url}`, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    request.pipe(forwarded).on("error", () => response.destroy());
  });
  await once(modelSocket.listen(join(stack.dir, "model.sock")), "listening");
});
afterAll(async () => {
  modelSocket?.close();
  await Promise.all([stack?.close(), upstream?.close()]);
});

/** Runs a script on a planner's machine: the agent CLIs, this package and the two sockets, and no network. */
async function asPlanner(script, env = {}) {
  const mounts = [
    `${PACKAGE_ROOT}:/opt/agent box:ro`,
    `${stack.socket}:/api.sock`,
    `${stack.dir}/model.sock:/model.sock`,
  ];
  const variables = { HOME: "/tmp/home", AGENTBOX_URL: "unix:/api.sock", ...env };
  const prelude = `set -e; mkdir $HOME; cd $HOME; PATH=$PATH:${SANDBOX.tools}/claude:${SANDBOX.tools}/codex/bin
    agentbox() { node "/opt/agent box/bin/agentbox.js" "$@"; }`;
  const { stdout } = await promisify(execFile)("docker", [
    ...["run", "--rm", "--network", "none", "--user", `${process.getuid()}`, "--entrypoint", "bash"],
    ...["--label", `agentbox.test=${stack.dir}`],
    ...mounts.flatMap((mount) => ["--volume", mount]),
    ...Object.entries(variables).flatMap(([name, value]) => ["--env", `${name}=${value}`]),
    ...[requiredImageTags(undefined).sandbox, "-c", `${prelude}\n${script}`],
  ]);
  return stdout;
}

test("Claude Code, registered by connect, delegates and gets a flooded result inline", async () => {
  const stdout = await asPlanner(
    `agentbox connect claude | sh -e >&2
     read -r < <(node -e "$RELAY" 2>/dev/null)
     timeout 100 claude -p "Delegate it." --model claude-sonnet-4-6 --allowedTools ${TOOL} --output-format stream-json --verbose </dev/null`,
    {
      RELAY,
      ANTHROPIC_BASE_URL: "http://127.0.0.1:6400",
      ANTHROPIC_API_KEY: "made-up-token",
      CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
      // As it is by default against the real API.
      ENABLE_TOOL_SEARCH: "true",
    },
  );
  const events = stdout
    .trim()
    .split("\n")
    .map((line) => JSON.parse(line));
  expect(events.find(({ subtype }) => subtype === "init")).toMatchObject({
    mcp_servers: [{ name: "agentbox", status: "connected" }],
    skills: expect.arrayContaining(["agentbox"]),
  });
  expect(events.at(-1)).toMatchObject({ type: "result", result: "Reviewed." });

  const bodies = upstream.requests.map(({ body }) => body).filter(({ tools }) => tools?.length);
  const loaded = bodies[0].tools.filter(({ name, defer_loading }) => name.startsWith("mcp__") && !defer_loading);
  expect(loaded.map(({ name }) => name).sort()).toEqual([TOOL, "mcp__agentbox__dispatch_wait"]);

  const blocks = bodies.at(-1).messages.flatMap(({ content }) => content);
  const { content } = blocks.find(({ type }) => type === "tool_result");
  const text = typeof content === "string" ? content : content[0].text;
  const json = text.slice(0, text.lastIndexOf("}") + 1);
  expect(json.length).toBeGreaterThan(44_000);
  expect(json.length).toBeLessThanOrEqual(45_000);
  expect(JSON.parse(json)).toMatchObject({
    state: "completed",
    branch: expect.stringMatching(/^agent\//),
    untrusted: { report: expect.stringContaining("THE-END"), diff: expect.stringContaining("+漢字"), truncated: true },
  });
});

test("Codex reads the registration that connect prints", async () => {
  const stdout = await asPlanner(
    `mkdir .codex; agentbox connect codex --config 'my "own".yaml' > .codex/config.toml
     sed -n 's/^#   //p' .codex/config.toml | sh -e; test -f .codex/skills/agentbox/SKILL.md
     codex mcp get agentbox --json`,
  );
  expect(JSON.parse(stdout)).toMatchObject({
    enabled: true,
    tool_timeout_sec: 3600,
    transport: {
      command: expect.stringMatching(/^\/.*node$/),
      args: ["/opt/agent box/bin/agentbox.js", "mcp", "--config", '/tmp/home/my "own".yaml'],
      env: { AGENTBOX_URL: "unix:/api.sock" },
      env_vars: ["AGENTBOX_API_TOKEN"],
    },
  });
});
