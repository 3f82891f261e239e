// The real Claude Code and Codex as planners, on a scripted model.
import { execFile } from "node:child_process";
import { once } from "node:events";
import { createServer, request as httpRequest } from "node:http";
import { join } from "node:path";
import { text as readText } from "node:stream/consumers";
import { promisify } from "node:util";
import { SANDBOX_LAYOUT } from "../../dist/contract/internal/sandbox-paths.js";
import { requiredImageTags } from "../../dist/launcher/executors/docker/images/built-in-images.js";
import { parseObject } from "../../dist/util/json.js";
import { PACKAGE_ROOT } from "../../dist/util/package-root-and-version.js";

export const TOOL = "mcp__agentbox__delegate_task";
const RELAY = `const [, name, port] = process.argv; require("net").createServer((c) => c.pipe(require("net").connect("/" + name + ".sock")).on("error", () => {}).pipe(c).on("error", () => {})).listen(+port, "127.0.0.1", () => console.log("up"))`;

export const CLAUDE_ENV = {
  ANTHROPIC_BASE_URL: "http://127.0.0.1:6400",
  ANTHROPIC_API_KEY: "made-up-token",
  CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC: "1",
  // As it is by default against the real API.
  ENABLE_TOOL_SEARCH: "true",
  // As docs/mcp.md advises. Without it, `claude -p` begins after 2 s, whether or not the tools are there.
  CLAUDE_CODE_MCP_STARTUP_WAIT_MS: "30000",
};

export const CODEX_CONFIG = `model_provider = "scripted"
web_search = "disabled"
features = { plugins = false, apps = false }
model_providers.scripted = { name = "scripted", base_url = "http://127.0.0.1:6400/v1" }
`;

/** The JSON that the first tool call gave Claude Code's model. */
export function claudeResult({ messages }) {
  const { content } = messages.flatMap(({ content }) => content).find(({ type }) => type === "tool_result");
  const text = typeof content === "string" ? content : content[0].text;
  return text.slice(0, text.lastIndexOf("}") + 1);
}

/** As a report and a diff, it is more bytes than Codex passes on by default, in fewer characters than a result may have. */
export const REPORT = Array.from({ length: 720 }, (_, line) => `${line}:${"語".repeat(18)}`).join("\n");
const LONG_REPORT = `python3 -c 'print("\\n".join(f"{n}:" + "語" * 18 for n in range(720)), end="")' | tee x.txt`;

/** What each tool call gave Codex's model, without Codex's own heading. */
export const toolOutputs = ({ input }) =>
  input
    .filter(({ type }) => type === "function_call_output")
    .map(({ output }) => (typeof output === "string" ? output : output.map(({ text }) => text).join("")))
    .map((text) => text.replace(/^Wall time: .*\nOutput:\s*/, ""));

/** Codex's model: it delegates, and then reads the same report again in pages. */
export function codexTurn(body, repo_path) {
  const call = (name, input) => ({ tool_calls: [{ namespace: "mcp__agentbox", name, input }] });
  const outputs = toolOutputs(body);
  if (outputs.length === 0) return call("delegate_task", { agent: "shell", repo_path, task: LONG_REPORT });
  const { handle, truncated, next_offset } = parseObject(outputs.at(-1)) ?? {};
  if (!handle || truncated === false) return { text: "Reviewed." };
  return call("dispatch_output", { handle, artifact: "final_answer", offset: next_offset });
}

/**
 * A container with the agent CLIs, this package and no network. It has the model's socket and each of `sockets` as
 * `/NAME.sock`, which a script's `relay NAME PORT` serves on loopback.
 */
export async function plannerMachine(stack, upstream, sockets = { api: stack.socket }) {
  const modelSocket = createServer(async (request, response) => {
    const { "content-length": _length, ...headers } = request.headers;
    const { method } = request;
    // The strict server takes only what the gateway would pass on.
    const { client_metadata: _metadata, ...body } = parseObject(await readText(request).catch(() => "")) ?? {};
    const forwarded = httpRequest(`${upstream.url}${request.url}`, { method, headers }, (answer) =>
      answer.pipe(response.writeHead(answer.statusCode, answer.headers)),
    );
    forwarded.on("error", () => response.destroy()).end(method === "POST" ? JSON.stringify(body) : undefined);
  });
  await once(modelSocket.listen(join(stack.dir, "model.sock")), "listening");
  const mounts = [
    `${PACKAGE_ROOT}:/opt/agent box:ro`,
    ...Object.entries({ ...sockets, model: modelSocket.address() }).map(([name, path]) => `${path}:/${name}.sock`),
  ];
  const prelude = `set -e; mkdir $HOME; cd $HOME; PATH=$PATH:${SANDBOX_LAYOUT.tools}/claude:${SANDBOX_LAYOUT.tools}/codex/bin
    agentbox() { node "/opt/agent box/bin/agentbox.js" "$@"; }
    relay() { read -r < <(node -e "$RELAY" "$@" 2>/dev/null); }`;

  async function run(script, env = {}) {
    const variables = { HOME: "/tmp/home", RELAY, ...(sockets.api && { AGENTBOX_URL: "unix:/api.sock" }), ...env };
    const { stdout } = await promisify(execFile)("docker", [
      ...["run", "--rm", "--network", "none", "--user", `${process.getuid()}`, "--entrypoint", "bash"],
      ...["--label", `agentbox.test=${stack.dir}`],
      ...mounts.flatMap((mount) => ["--volume", mount]),
      ...Object.entries(variables).flatMap(([name, value]) => ["--env", `${name}=${value}`]),
      ...[requiredImageTags(undefined).sandbox, "-c", `${prelude}\n${script}`],
    ]);
    return stdout;
  }
  return { run, close: () => modelSocket.close() };
}
