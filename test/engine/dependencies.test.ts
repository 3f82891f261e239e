import { existsSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { pyproject, startNpmRegistry, startPythonIndex } from "../support/registries.js";
import { docker, startStack, until } from "../support/stack.js";
import { codesOf } from "../support/warnings.js";

let stack;
let npm;
let pypi;
let unlisted;

beforeAll(async () => {
  [npm, pypi, unlisted] = await Promise.all([startNpmRegistry(), startPythonIndex(), startNpmRegistry()]);
  const setup = { allow_hosts: [npm.host, pypi.host], env: { ...npm.env, ...pypi.env } };
  stack = await startStack({ uid: process.getuid() === 0 ? 41000 : undefined, config: { setup } });
});

afterAll(async () => {
  await Promise.all([stack?.close(), npm.close(), pypi.close(), unlisted.close()]);
});

const check = (repo_path, branch, options = {}) => stack.call("run_checks", { repo_path, branch, ...options });
const setups = () => stack.containers("agentbox.role=sandbox");

async function untilNothingIsLeft() {
  const holds = join(stack.dataDir, "launcher/environments/holds");
  const filters = { label: [`agentbox.instance=${stack.dataDir}`] };
  await until(async () => readdirSync(holds).length + (await docker.listVolumes({ filters })).Volumes.length === 0);
  const conversations = join(stack.dataDir, "launcher/conversations/owner");
  expect(readdirSync(conversations).filter((name) => name.startsWith("setup-"))).toEqual([]);
  expect(await setups()).toEqual([]);
}

test("npm workspaces are installed once, tested offline, and never from an agent's manifest unless asked", async () => {
  const repo = stack.repo({
    ...npm.project({
      "": { name: "root", workspaces: ["packages/*"] },
      "packages/lib": { name: "lib", version: "1.0.0", dependencies: { "tiny-sum": "1.0.0" } },
      "packages/app": { name: "app", version: "1.0.0", dependencies: { lib: "1.0.0" } },
    }),
    "packages/lib/index.js": 'module.exports = (n) => require("tiny-sum")(n, 1);\n',
    "packages/app/test.js": 'require("assert").equal(require("lib")(4), 8); console.log("doubles");\n',
    ".agentbox.yaml": "checks: node packages/app/test.js\n",
  });
  const work = `set -e
    sed -i 's/n, 1/n, n/' packages/lib/index.js
    node packages/app/test.js
    curl -sS --max-time 5 ${npm.url}/tiny-sum 2>/dev/null || echo offline
    mv node_modules/tiny-sum node_modules/moved
    npm pkg set scripts.postinstall='touch node_modules/from-branch'`;
  const [fixed, onBase] = await Promise.all([stack.shell(repo, work), check(repo, "main")]);
  expect(fixed).toMatchObject({ state: "completed", changes: { files: 2 } });
  expect(fixed.untrusted.report).toBe("doubles\noffline\n");
  expect(codesOf(fixed)).toEqual(["lockfile_changed"]);
  expect(onBase).toMatchObject({ kind: "checks_failed", warnings: [] });
  expect(onBase.untrusted.output_tail).toContain("5 == 8");
  const download = ["/tiny-sum/-/tiny-sum-1.0.0.tgz"];
  expect(npm.requests).toEqual(download);

  const [onBranch, second] = await Promise.all([
    check(repo, fixed.branch),
    stack.shell(repo, "ls node_modules | xargs"),
  ]);
  expect(onBranch.passed).toBe(true);
  expect(codesOf(onBranch)).toEqual(["lockfile_changed"]);
  expect(second.untrusted.report).toBe("app lib tiny-sum\n");
  expect(npm.requests).toEqual(download);

  const asked = await check(repo, fixed.branch, { setup_from_branch: true, command: "ls node_modules/from-branch" });
  expect(asked).toMatchObject({ passed: true, warnings: [] });
  await untilNothingIsLeft();
});

test("Python packages, editable or copied, are installed once and import the workspace's edited files", async () => {
  const repo = stack.repo({
    "pyproject.toml": pyproject("doubler", ["tiny-sum"]),
    "src/doubler.py":
      "from copied import ZERO\nfrom tiny_sum import add\n\ndef double(n):\n    return add(n, 1) + ZERO\n",
    "requirements.txt": "./lib\n",
    "lib/pyproject.toml": pyproject("copied"),
    "lib/copied.py": "ZERO = 10\n",
    "tests/check.py": "from doubler import double\nassert double(4) == 8, double(4)\nprint('doubles')\n",
  });
  const command = "python tests/check.py";
  const edit = "sed -i 's/n, 1/n, n/; s/= 10/= 0/' src/doubler.py lib/copied.py";
  const fixed = await stack.shell(repo, `${edit}; ${command}; bash -lc '${command}'`);
  expect(fixed).toMatchObject({ state: "completed", changes: { files: 2 }, warnings: [] });
  expect(fixed.untrusted.report).toBe("doubles\ndoubles\n");

  const asked = [...pypi.requests];
  const [onBase, onBranch] = await Promise.all([
    check(repo, "main", { command }),
    check(repo, fixed.branch, { command }),
  ]);
  expect(onBase.untrusted.output_tail).toContain("AssertionError: 15");
  expect([onBase.passed, onBranch.passed]).toEqual([false, true]);
  expect(pypi.requests).toEqual(asked);
});

test("a folder that pnpm copies leads to the edited files, and an uncommitted manifest is pointed out", async () => {
  const manifest = { dependencies: { lib: "file:lib" } };
  const repo = stack.repo({
    "package.json": JSON.stringify(manifest),
    "lib/package.json": JSON.stringify({ name: "lib", version: "1.0.0", dependencies: { "tiny-sum": "1.0.0" } }),
    "lib/index.js": "module.exports = 0;\n",
    ".agentbox.yaml": "setup: pnpm install\n",
  });
  writeFileSync(join(repo, "package.json"), JSON.stringify({ ...manifest, private: true }));
  const work = `echo 'module.exports = require("tiny-sum")(1, 2)' >lib/added.js; node -p 'require("lib/added")'`;
  const edited = await stack.shell(repo, work, { include_uncommitted: true });
  expect(edited.untrusted.report).toBe("3\n");
  expect(codesOf(edited)).toEqual(["lockfile_changed"]);
});

test("a host that is not listed is refused, and named", async () => {
  const repo = stack.repo({ ".agentbox.yaml": `setup: |\n  curl -fsS ${unlisted.url}/tiny-sum\n  true\n` });
  const result = await stack.shell(repo, "echo ran");
  expect(result).toMatchObject({
    state: "failed",
    kind: "setup_failed",
    error: expect.stringContaining(unlisted.host),
  });
  expect(result.untrusted.error_detail).toContain("403");
  expect(unlisted.requests).toEqual([]);
});

test("a set-up shows as the wait reason, begins again after a crash, and ends with a cancel", async () => {
  const repo_path = stack.repo({ ".agentbox.yaml": "setup: sleep 600\n" });
  const { handle } = await stack.call("dispatch_start", { agent: "shell", repo_path, prompt: "true" });
  const running = async () => (await setups()).filter(({ State }) => State === "running").map(({ Id }) => Id);
  const first = await until(async () => (await running())[0]);
  expect(await stack.call("dispatch_wait", { handle, wait: "0s" })).toMatchObject({
    phase: "queued",
    wait_reason: "Installing the project's dependencies.",
  });

  await stack.kill("server");
  await stack.start("server");
  await until(async () => (await running()).length === 1 && (await running())[0] !== first);
  await stack.call("dispatch_cancel", { handle });
  expect((await stack.call("dispatch_wait", { handle })).state).toBe("cancelled");
  await untilNothingIsLeft();
});

test("a named folder is kept, and a link in a dependency folder's place is not", async () => {
  const setup = "mkdir -p tools/bin; env >tools/bin/env; ln -s tools vendor; ln -s tools node_modules";
  const repo = stack.repo({
    ".agentbox.yaml": `setup: ${setup}\ndependency_folders: [tools/bin, vendor]\n`,
  });
  const { untrusted } = await check(repo, "main", { command: "ls | xargs; cat tools/bin/env" });
  expect(untrusted.output_tail).toMatch(/^tools\n/);
  expect(untrusted.output_tail).toContain("HTTPS_PROXY=");
  expect(untrusted.output_tail).not.toContain("TOKEN");
  expect(existsSync(join(repo, "tools"))).toBe(false);
});
