import { mkdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { parse } from "yaml";
import { proposeSetup, setupText } from "../../../src/cli/init/setup-proposal.js";
import { loadConfig } from "../../../src/contract/config/load.js";
import { setupSchema } from "../../../src/contract/config/setup.js";
import { testFolder } from "../../support/api-double.js";
import { runInit } from "../../support/init-cli.js";
import { writeFiles } from "../../support/repos.js";

test("init proposes the user's registries, and neither a repository's nor any login", async () => {
  const HOME = testFolder();
  const npmrc = [
    "registry=https://npm.example:8443/all/",
    "@team:registry=https://team.example/",
    "//npm.example:8443/all/:_authToken=made-up-secret",
    `cafile=${HOME}/ca.pem`,
  ];
  writeFiles(HOME, { ".npmrc": npmrc.join("\n"), "ca.pem": "" });
  const cwd = join(HOME, "code/app");
  writeFiles(cwd, { ".npmrc": "registry=https://repository.example/", "package.json": "{}" });
  mkdirSync(join(cwd, ".git"));
  const env = { HOME, UV_DEFAULT_INDEX: "https://me:made-up-secret@python.example/simple" };
  const { stdout } = await runInit([], { cwd, env });
  const { setup, file } = loadConfig(undefined, { HOME });
  expect(setup).toMatchObject({
    allow_hosts: expect.arrayContaining(["npm.example:8443", "team.example"]),
    env: { npm_config_registry: "https://npm.example:8443/all/" },
    ca_bundle: join(HOME, "ca.pem"),
  });
  expect(readFileSync(file, "utf8")).toContain('# - "python.example"');
  expect(readFileSync(file, "utf8") + stdout).not.toMatch(/made-up-secret|repository\.example/);
});

test.each([
  "https://token@a.example/",
  "https://a.example/?key=1",
  "https://a.example/Zx81kq0Pw7Lm2Vb9Tt/simple",
  "file:///wheels",
  "undefined",
])("%s is not copied, and the config still loads", (address) => {
  const text = setupText(proposeSetup({ addresses: { PIP_INDEX_URL: [address] }, scoped: [], caBundles: ["/absent"] }));
  expect(text).not.toContain(address);
  expect(setupSchema.parse(parse(text).setup)).toEqual(setupSchema.parse({}));
});
