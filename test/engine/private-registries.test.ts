import { spawnSync } from "node:child_process";
import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { makeProxyCertificates } from "../../src/gateway/proxy/certificates.js";
import { testFolder } from "../support/api-double.js";
import { startNpmRegistry, startPythonIndex } from "../support/registries.js";
import { startStack } from "../support/stack.js";

const TOKEN = "made-up-token-7Zq81Lw7Kp0Xv";
const PASSWORD = "made-up:password/4Rt62Mn9Bc";
const BASIC = btoa(`builder:${PASSWORD}`);

const filesWith = (folder, words) =>
  spawnSync("grep", ["-rlaF", "-Dskip", ...words.flatMap((word) => ["-e", word]), folder], { encoding: "utf8" }).stdout;

test("npm and pip install from registries that need a login, which is in no sandbox, log or cache", async () => {
  const tls = await makeProxyCertificates(["127.0.0.1"]);
  const secrets = testFolder();
  writeFileSync(join(secrets, "ca.pem"), tls.authority);
  writeFileSync(join(secrets, "password"), PASSWORD);
  const packages = ["@team/sum", "@other/sum"].map((name) => ({ name, files: { "index.js": "exports.n = 1;" } }));
  const npm = await startNpmRegistry(packages, { tls, authorization: `Bearer ${TOKEN}` });
  const index = await startPythonIndex(undefined, { tls, authorization: `Basic ${BASIC}` });
  onTestFinished(() => Promise.all([npm.close(), index.close()]));
  const registries = {
    company: { url: npm.url, token_env: "COMPANY_TOKEN", npm: ["@other"] },
    wheels: {
      ...{ url: `${index.url}/simple`, download_urls: [`${index.url}/files`], python: "default" },
      ...{ username: "builder", password_file: join(secrets, "password") },
    },
  };
  await using stack = await startStack({ config: { setup: { registries, ca_bundle: join(secrets, "ca.pem") } } });
  const restartGateway = async (COMPANY_TOKEN) => {
    await stack.kill("gateway");
    await stack.start("gateway", { COMPANY_TOKEN });
  };
  // The install script keeps all that it can see, and all that the registries say, where the search below finds it.
  const postinstall = `cat /proc/[0-9]*/environ /.agentbox/gateway/ca.pem >node_modules/seen.txt
    curl -si ${npm.url}/@team%2fsum ${npm.url}/absent ${index.url}/simple/tiny-sum/ >>node_modules/seen.txt`;
  const dependencies = { "@team/sum": "1.0.0", "@other/sum": "1.0.0" };
  const files = npm.project({ "": { name: "app", dependencies, scripts: { postinstall } } });
  const repo = stack.repo({
    ...files,
    // The lockfile names the registry of one scope, and only the config that of the other.
    "package-lock.json": files["package-lock.json"].replace(/"resolved": ".*@other.*\n/, ""),
    ".npmrc": `@team:registry=${npm.url}/\n//${npm.host}/:_authToken=\${NPM_TOKEN}\n`,
    "requirements.txt": "tiny-sum\n",
    ".gitignore": "node_modules\n.venv\n",
  });
  const command = `node -p 'require("@team/sum").n + require("@other/sum").n' && python3 -c 'import tiny_sum; print(tiny_sum.add(1, 2))' &&
    grep -ac '<!-- xxxx' node_modules/seen.txt`;
  const check = () => stack.call("run_checks", { repo_path: repo, branch: "main", command });

  await restartGateway("made-up-stale-token-31Hy5");
  const refused = await check();
  expect(refused.kind).toBe("setup_failed");
  expect(refused.error).toContain(`The registry company (${npm.url}/) refused the login`);

  await restartGateway(TOKEN);
  const passed = await check();
  expect(passed).toMatchObject({ passed: true, untrusted: { output_tail: "2\n3\n1\n" } });
  const agent = await stack.shell(repo, "env | tee env.txt");
  expect(agent.state).toBe("completed");

  const logins = [TOKEN, PASSWORD, BASIC, "stale-token"];
  expect(filesWith(stack.dataDir, ["NPM_TOKEN=added-by-agentbox"])).toContain("seen.txt");
  expect(filesWith(stack.dir, logins)).toBe("");
  const said = JSON.stringify([refused, passed, agent, stack.printed]);
  expect(logins.filter((login) => said.includes(login))).toEqual([]);
});
