import { existsSync, mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse, stringify } from "yaml";
import {
  assertPathsMountable,
  createComposeFolders,
  findServiceAccount,
  renderComposeFiles,
} from "../../../src/cli/service-install/compose.js";
import { assertConfigFitsService, resolveInstallPaths } from "../../../src/cli/service-install/install-paths.js";
import { neededPathsHiddenByUnits, renderSystemdFiles } from "../../../src/cli/service-install/systemd.js";
import { loadConfig, parseConfig } from "../../../src/config/load.js";
import { testFolder } from "../../support/api-double.js";
import { runInit } from "../../support/init-cli.js";

const FILE = "/etc/agentbox/agentbox.yaml";
const BASE = {
  data_dir: "/var/lib/agentbox",
  repos_root: ["/home"],
  owner: { uid: 1000, gid: 1000 },
  models: { smoke: { backend: "script", script: "turns.yaml" } },
};
const PROGRAMS = { node: "/usr/bin/node", packageDir: "/usr/lib/node_modules/agentbox" };
const keyIn = (api_key_file) => ({ models: { m: { backend: "anthropic", model_name: "x", api_key_file } } });
const loginIn = (token_file) => ({
  setup: { ca_bundle: "/etc/ssl/ours.pem", registries: { r: { url: "https://a.example", token_file } } },
});

function plan(change = {}, env = {}, secretsDir = "/etc/agentbox-secrets") {
  const written = { ...BASE, ...change };
  assertConfigFitsService(FILE, written, env);
  return resolveInstallPaths(parseConfig(stringify(written), FILE, env), secretsDir, env);
}

test("each process is shown only the paths that it reads", () => {
  const { reads } = plan({
    skills_dir: "/srv/skills",
    python_env_roots: ["/opt/envs", "/home"],
    setup: { ca_bundle: "/etc/ssl/ours.pem" },
    agents: { antigravity: { binary: "/opt/agy" } },
    models: {
      ...BASE.models,
      ...keyIn("/etc/agentbox-secrets/key").models,
      far: { backend: "script", script: "/srv/turns.yaml" },
      big: {
        backend: "vllm",
        image: "vllm",
        hub_token_file: "/etc/hub-token",
        model_dir: "/hf/hub/models--a--b/snapshots/1",
      },
    },
  });
  expect(reads).toEqual({
    launcher: ["/home", "/opt/envs", "/etc/ssl/ours.pem", "/opt/agy", "/etc/hub-token", "/hf/hub"],
    gateway: ["/srv/turns.yaml"],
    server: ["/srv/skills"],
  });
  expect(plan(loginIn("/etc/agentbox-secrets/token")).reads.gateway).toEqual(["/etc/ssl/ours.pem"]);
});

test.each([
  [/must set data_dir/, { data_dir: undefined }],
  [/must set owner or users/, { owner: undefined }],
  [/holds ~\/code, but the service has another home/, { repos_root: [{ path: "~/code" }] }],
  [/does not see your AGENTBOX_REPOS_ROOT/, {}, { AGENTBOX_REPOS_ROOT: "/srv" }],
  [/must be a unix:\/\/ socket/, {}, { DOCKER_HOST: "ssh://elsewhere" }],
  [/cannot have data_dir at \/var\/100% mine/, { data_dir: "/var/100% mine" }],
  [/api_key_file of model m must be in \/etc\/agentbox-secrets/, keyIn("./key")],
  [/api_key_file of model m must be in/, keyIn("/etc/agentbox-secrets2/key")],
  [/login file of registry r must be in \/etc\/agentbox-secrets/, loginIn("./token")],
  [/Only the gateway may see .* others need \/etc\/agentbox;/, {}, {}, "/etc/agentbox/secrets"],
  [/Only the gateway may see .* others need \/home;/, {}, {}, "/home/a/secrets"],
  [/Only the launcher may see/, { skills_dir: "/var/run" }],
])("an installation is refused with %s", (sentence, ...inputs) => {
  expect(() => plan(...inputs)).toThrow(sentence);
});

test("what the units would hide is named, and a path that they cannot spell is refused", () => {
  expect(neededPathsHiddenByUnits(plan(), PROGRAMS)).toEqual([]);
  const node = "/home/a/.nvm/bin/node";
  expect(neededPathsHiddenByUnits(plan({ repos_root: ["/home", "/tmp/r"] }), { ...PROGRAMS, node })).toEqual([
    node,
    "/tmp/r",
  ]);
  expect(() => renderSystemdFiles(plan(), { ...PROGRAMS, node: "/my node" }, "docker")).toThrow(/Node.js at \/my node/);
});

test("a root's name is no variable to Compose", () => {
  const host = { image: "image", account: { uid: 1, gid: 1 }, dockerGid: 2 };
  const files = renderComposeFiles("/p", plan({ repos_root: ["/srv/$HOME: a"] }), host);
  expect(parse(files["/p/mounts.yaml"]).services.launcher.volumes).toEqual([
    { type: "bind", source: "/srv/$$HOME: a", target: "/srv/$$HOME: a", read_only: true },
  ]);
});

test("Compose is refused a root that is missing or a link, and another account's data", () => {
  const dir = testFolder();
  const configFile = join(dir, "agentbox.yaml");
  writeFileSync(configFile, "");
  mkdirSync(join(dir, "real"));
  symlinkSync("real", join(dir, "link"));
  const at = (root) => ({
    configFile,
    dataDir: dir,
    secretsDir: join(dir, "s"),
    reads: { launcher: [join(dir, root)] },
  });
  expect(() => assertPathsMountable(at("real"))).not.toThrow();
  expect(() => assertPathsMountable(at("link"))).toThrow(`write ${join(dir, "real")} instead`);
  expect(() => assertPathsMountable(at("absent"))).toThrow(/does not exist/);
  const other = { uid: process.getuid() + 1, gid: 1 };
  expect(() => createComposeFolders(at("real"), other, other)).toThrow(/belongs to uid/);
  expect(existsSync(join(dir, "server"))).toBe(false);
});

test("the containers never run as root or as the sandbox", () => {
  const me = { uid: 1000, gid: 100 };
  expect([findServiceAccount(undefined, me), findServiceAccount("5:6", me)]).toEqual([me, { uid: 5, gid: 6 }]);
  for (const name of ["root", "0:5", "64000:5"]) expect(() => findServiceAccount(name, me)).toThrow(/must not run as/);
  expect(() => findServiceAccount("no-such-account", me)).toThrow(/useradd/);
});

test("init --system keeps the data out of any home, and leads on to service install", async () => {
  const HOME = testFolder();
  const file = join(HOME, "agentbox.yaml");
  const { stdout } = await runInit(["--system", "--config", file], { cwd: HOME, env: { HOME } });
  expect(stdout).toContain(`agentbox service install --config ${file}`);
  expect(loadConfig(file, {}).data_dir).toBe("/var/lib/agentbox");
});
