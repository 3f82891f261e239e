import { once } from "node:events";
import { chmodSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { checkConfiguredUser, checkSandboxUid } from "../../../src/cli/doctor/account-checks.js";
import { diagnoseDaemon } from "../../../src/cli/doctor/daemon-checks.js";
import { checkFolderPermissions, checkFreeDiskSpace } from "../../../src/cli/doctor/folder-checks.js";
import { parseConfig } from "../../../src/config/load.js";
import { testFolder } from "../../support/api-double.js";
import { runCliInProcess } from "../../support/in-process-cli.js";

const SCRIPT = "models: { m: { backend: script, script: s } }";
const lines = (findings) => findings.map(({ status, message, fix = "" }) => `${status} ${message} ${fix}`);
const matching = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));
const host = (known) => ({ nameOf: (database, id) => known[`${database} ${id}`], ranges: (file) => known[file] ?? "" });

/** Runs doctor against an engine that gives these answers, and 404 for all else. */
async function doctorOn(answers, config) {
  const dir = testFolder();
  const engine = createServer(({ url }, response) => {
    const answer = answers[url.replace(/^\/v[\d.]+/, "").split("?")[0]];
    response.writeHead(answer ? 200 : 404, { "content-type": "application/json" }).end(JSON.stringify(answer ?? {}));
  });
  onTestFinished(() => engine.close());
  await once(engine.listen(join(dir, "engine.sock")), "listening");
  writeFileSync(join(dir, "c.yaml"), config(dir));
  const env = { DOCKER_HOST: `unix://${dir}/engine.sock`, TMPDIR: dir };
  const { code, stdout } = await runCliInProcess(["doctor", "--json", "--config", join(dir, "c.yaml")], { env });
  expect([code, readdirSync(dir).sort()]).toEqual([1, ["c.yaml", "engine.sock"]]);
  const { checks } = JSON.parse(stdout);
  return (check) => lines(checks.filter((finding) => finding.check === check));
}

test("a config that does not load is named, and the engine is still looked at", async () => {
  const version = { Version: "5.4.0", ApiVersion: "1.41", Components: [{ Name: "Podman Engine" }] };
  const of = await doctorOn({ "/version": version, "/info": {} }, () => `data_dir: /${"d".repeat(99)}\n${SCRIPT}`);
  expect(of("config")).toEqual(matching(/^failed .*c\.yaml:1: data_dir .*too long to hold Unix sockets/, /^skipped/));
  expect(of("engine")).toEqual(matching(/^failed Podman .*is not supported/));
  expect(of("delegation")).toEqual(matching(/^skipped .*"engine" fails/));
});

test("missing images, a missing script and each user's folders are reported", async () => {
  const info = { SecurityOptions: ["name=seccomp"], MemoryLimit: true, PidsLimit: true, CpuCfsQuota: true };
  const of = await doctorOn(
    { "/version": { Version: "28.0.0", ApiVersion: "1.48" }, "/info": info },
    (dir) => `data_dir: ${dir}/data
users:
  ann: { uid: 0, gid: 0, repos_root: ${dir} }
  bob: { uid: 0, gid: 0, repos_root: ${dir}/bob }
models:
  m: { backend: script, script: s }
  g: { backend: llama_cpp, model_file: absent.gguf, gpus: [] }
  v: { backend: vllm, image: vllm/absent, gpus: [] }`,
  );
  expect(of("images")).toEqual(matching(/^failed .*sandbox.*`agentbox images build`/, /^failed .*helper/));
  expect(of("model m")).toEqual(matching(/^failed Cannot read .*\/s: it does not exist\. Correct/));
  expect(of("model g")).toEqual(matching(/^failed .*absent\.gguf: it does not exist.*models\.g\.model_file/));
  expect(of("model v")).toEqual(matching(/^warning .*`docker pull vllm\/absent`/));
  expect([...of("user ann"), ...of("user bob")]).toEqual(matching(/^ok uid 0/, /^failed .*\/bob does not exist/));
});

test.each([
  [{ subuid: "ann:100000:65536\nbob:63000:1000\n# cy:64000:1" }, /^ok /],
  [{ "passwd 64000": "ann" }, /^failed The account ann .*usermod/],
  [{ "group 64000": "staff" }, /^failed The group staff .*groupmod/],
  [{ subgid: "bob:63000:1001" }, /^failed \/etc\/subgid lets bob/],
])("uid 64000 on a host with %j", (known, expected) => {
  expect(lines(checkSandboxUid(host(known)))).toEqual(matching(expected));
});

test("a user whose uid is no account's, and whose root is closed to it", () => {
  const user = { name: "ann", uid: 61235, roots: [testFolder()] };
  chmodSync(user.roots[0], 0o700);
  expect(lines(checkConfiguredUser(user, host({})))).toEqual(
    matching(/^failed .*closed to uid 61235/, /^warning No account/),
  );
});

test("open modes, a data_dir under a file and a disk below its floor", () => {
  const dir = testFolder();
  const model = "models: { m: { backend: anthropic, model_name: x, api_key_file: key } }";
  const config = (text) => parseConfig(`repos_root: /r\n${model}\n${text}`, join(dir, "c.yaml"), {});
  mkdirSync(join(dir, "data"));
  writeFileSync(join(dir, "key"), "k");
  chmodSync(join(dir, "data"), 0o777);
  chmodSync(join(dir, "key"), 0o644);
  expect(lines(checkFolderPermissions(config(`data_dir: ${dir}/data`)))).toEqual(
    matching(/^failed The mode 777 .*`chmod o-w .*data`/, /^warning The mode 644 .*`chmod o-rwx .*key`/),
  );
  expect(lines(checkFolderPermissions(config(`data_dir: ${dir}/key/data`)))[0]).toMatch(
    /^failed .*key is not a folder/,
  );
  const disk = (limits) => checkFreeDiskSpace(config(`data_dir: ${dir}/new\nlimits: ${JSON.stringify(limits)}`)).status;
  expect(disk({ free_space: 2 ** 52 })).toBe("failed");
  expect(disk({ free_space: 1, workspace_growth: 2 ** 52 })).toBe("warning");
  expect(disk({ free_space: 1, workspace_growth: 1 })).toBe("ok");
});

test("a daemon that runs in part is a failure", () => {
  const finding = diagnoseDaemon({ server: "up", launcher: "down", gateway: "up" });
  expect(lines([finding])).toEqual(matching(/^failed .*does not answer: the launcher\./));
});

test.each(["soon", "0"])("--wait %s is refused before any check", async (wait) => {
  const { code, stdout, stderr } = await runCliInProcess(["doctor", "--wait", wait]);
  expect({ code, stdout, stderr }).toEqual({ code: 64, stdout: "", stderr: expect.stringContaining("such as 90s") });
});
