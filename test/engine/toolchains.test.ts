import { randomUUID } from "node:crypto";
import { chmodSync, existsSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { gatewayApi } from "../../dist/contract/internal/gateway-api.js";
import { builtInImageRecipes } from "../../dist/launcher/executors/docker/images/built-in-images.js";
import { createRpcClient } from "../../dist/rpc/client.js";
import { startNpmRegistry } from "../support/registries.js";
import { writeFiles } from "../support/repos.js";
import { docker, startStack, until } from "../support/stack.js";

const debian = builtInImageRecipes(undefined).helper.parents[0].parents[0].parents[0].tag;
const own = {
  base: debian,
  env: { PATH: "/opt/tool:$PATH", TOOL_HOME: 'a "b"', UNIQUE: randomUUID() },
  run: "mkdir /opt/tool\ncp /usr/bin/id /opt/tool/tool\nchmod u+s /opt/tool/tool",
};
let stack;
let registry;
beforeAll(async () => {
  registry = await startNpmRegistry();
  stack = await startStack({ config: { images: { own }, setup: { allow_hosts: [registry.host], env: registry.env } } });
});
afterAll(() => Promise.all([stack.close(), registry.close()]));

const check = (repo_path, command, more) => stack.call("run_checks", { repo_path, branch: "HEAD", command, ...more });

test("an operator's image brings its toolchain and gets our agents, with no setuid bit", async () => {
  const built = await stack.cli(["images", "build", "--json"]);
  expect(built.code, built.stderr).toBe(0);
  const { tag } = JSON.parse(built.stdout).images.find(({ name }) => name === "own");
  onTestFinished(() => docker.getImage(tag).remove({ force: true }));
  const script = 'tool -un; stat -c %a /opt/tool/tool; echo "$TOOL_HOME"; /.agentbox/tools/claude/claude --version';
  const result = await stack.shell(stack.repo({ ".agentbox.yaml": "image: own\n" }), script);
  expect(result.untrusted.report).toMatch(/^agent\n755\na "b"\n.*Claude Code/);
});

test("pnpm and both Yarns install through the proxy", async () => {
  const manifest = JSON.stringify({ name: "app", dependencies: { "tiny-sum": "1.0.0" } });
  const repo = stack.repo({
    ".agentbox.yaml": "setup: (cd a; pnpm install) && (cd b; yarn) && (cd c; touch yarn.lock; yarn --no-immutable)\n",
    ...Object.fromEntries(["a", "b", "c"].map((dir) => [`${dir}/package.json`, manifest])),
    "c/.yarnrc.yml": "nodeLinker: node-modules\n",
    "pinned/package.json": '{"packageManager":"pnpm@9.1.0"}',
  });
  const each = `for d in a b c; do (cd $d; node -p 'require("tiny-sum")(1, 2)'); done`;
  const result = await check(repo, `${each}; cd pinned; timeout 30 pnpm exec true`);
  expect(result, JSON.stringify(result)).toMatchObject({ passed: true, untrusted: { output_tail: "3\n3\n3\n" } });
});

test("a proxy that no set-up owns is closed when the server starts", async () => {
  const gateway = createRpcClient(gatewayApi, "gateway", join(stack.dataDir, "run/gateway.sock"));
  await stack.kill("server");
  await gateway("open_proxy", { run: "0123456789ab" });
  await stack.start("server");
  await until(async () => (await gateway("list_proxies", {})).runs.length === 0);
  expect(existsSync(join(stack.dataDir, "sockets/0123456789ab"))).toBe(false);
});

test("a python_env is read-only and first on PATH, with working scripts, and one outside the roots is refused", async () => {
  const python_env = join(stack.reposRoot, "venv");
  writeFiles(python_env, {
    "pyvenv.cfg": "home = /usr/bin\n",
    "bin/tool": `#!${python_env}/bin/python\nimport os, sys\nprint(sys.prefix, os.environ["VIRTUAL_ENV"])\n`,
  });
  for (const path of ["", "bin", "bin/tool"]) chmodSync(join(python_env, path), 0o777);
  symlinkSync("/usr/bin/python3", join(python_env, "bin/python"));
  const repo = stack.repo({ "requirements.txt": "never-installed\n" });
  const result = await check(repo, 'tool && ! touch "$VIRTUAL_ENV/x" 2>/dev/null', { python_env });
  expect(result).toMatchObject({ passed: true, untrusted: { output_tail: `${python_env} ${python_env}\n` } });

  symlinkSync(stack.dir, join(stack.reposRoot, "link"));
  const refusal = { code: "invalid_request", message: expect.stringContaining("python_env_roots") };
  await expect(check(repo, "true", { python_env: stack.dir })).rejects.toMatchObject(refusal);
  await expect(stack.shell(repo, "true", { python_env: join(stack.reposRoot, "link") })).rejects.toMatchObject(refusal);
});
