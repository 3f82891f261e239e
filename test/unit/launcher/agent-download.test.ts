import { execFile } from "node:child_process";
import { once } from "node:events";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { promisify } from "node:util";
import { expect, onTestFinished, test } from "vitest";
import { testFolder } from "../../support/api-double.js";

test("an agent is fetched from the user's registry, whatever the repository that they stand in says", async () => {
  const asked = [];
  const registry = createServer((request, response) => {
    asked.push(request.url.split("/")[1]);
    response.writeHead(404).end("{}");
  });
  await once(registry.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => registry.close());
  const url = `http://127.0.0.1:${registry.address().port}`;
  const [home, repo, scratchDir] = [testFolder(), testFolder(), join(testFolder(), "scratch")];
  mkdirSync(scratchDir);
  writeFileSync(join(home, ".npmrc"), `registry=${url}/mine/\nupdate-notifier=false\n`);
  writeFileSync(join(repo, ".npmrc"), `registry=${url}/theirs/\n`);
  writeFileSync(join(repo, "package.json"), '{"devEngines": {"packageManager": {"name": "pnpm"}}}');

  const module = new URL("../../../dist/launcher/executors/docker/images/agent-packages.js", import.meta.url);
  const script = `const { agentPackageDownload } = await import("${module}");
    await agentPackageDownload(undefined, "claude").fetch("", { scratchDir: process.argv[1], onLine() {} });`;
  const options = { cwd: repo, env: { PATH: process.env.PATH, HOME: home } };
  const fetching = promisify(execFile)(process.execPath, ["--input-type=module", "-e", script, scratchDir], options);
  await expect(fetching).rejects.toThrow("404");
  expect([...new Set(asked)]).toEqual(["mine"]);
});
