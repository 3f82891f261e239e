import { once } from "node:events";
import { existsSync, mkdirSync, readFileSync, symlinkSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { parse } from "yaml";
import { detectRegistrySettings } from "../../../src/cli/init/detect-registries.js";
import { proposeSetupSection, renderSetupSection } from "../../../src/cli/init/setup-proposal.js";
import { loadConfig } from "../../../src/config/load.js";
import { setupEnvFor, setupSchema } from "../../../src/config/setup-and-registries.js";
import { testFolder } from "../../support/api-double.js";
import { runInit } from "../../support/init-cli.js";
import { writeFiles } from "../../support/repos.js";

const { PATH } = process.env;
const locate = (program) =>
  PATH.split(":")
    .map((folder) => join(folder, program))
    .find(existsSync);

/** A PATH with only these programs, since each package manager on it takes time to ask. */
function pathWith(...programs) {
  const folder = testFolder();
  for (const program of programs) symlinkSync(locate(program), join(folder, program));
  return folder;
}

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
  const env = {
    HOME,
    PATH: pathWith("node", "npm"),
    UV_DEFAULT_INDEX: "https://me:made-up-secret@python.example/simple",
  };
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
  const text = renderSetupSection(
    proposeSetupSection({ addresses: { PIP_INDEX_URL: [address] }, otherAddresses: [], caBundles: ["/absent"] }),
  );
  expect(text).not.toContain(address);
  expect(setupSchema.parse(parse(text).setup)).toEqual(setupSchema.parse({}));
});

test("each tool's mirror is found, with the hosts that it sends downloads to", async () => {
  const pages = {
    "/cargo/config.json": '{"dl": "https://crate-files.example/{crate}"}',
    "/simple/pip/": '<a href="https://wheel-files.example/pip-1.whl">',
  };
  const server = createServer(({ url }, response) =>
    pages[url] ? response.end(pages[url]) : response.writeHead(302, { location: "https://go-files.example/x" }).end(),
  );
  await once(server.listen(0, "127.0.0.1"), "listening");
  onTestFinished(() => void server.close());
  const mirror = `http://127.0.0.1:${server.address().port}`;
  const HOME = testFolder();
  writeFiles(HOME, {
    ".cargo/config.toml": `[source.crates-io]\nreplace-with = "a"\n[registries.a]\nindex = "sparse+${mirror}/cargo/"`,
    ".config/uv/uv.toml": `[[index]]\nurl = "${mirror}/simple"\ndefault = true`,
    ".yarnrc.yml": "npmRegistryServer: https://yarn.example",
    ".bunfig.toml": '[install.scopes]\nteam = "https://bun.example/"',
    ".condarc": "channel_alias: https://conda.example/all/",
    ".m2/settings.xml":
      "<settings><mirrors><mirror><id>m</id><mirrorOf>*</mirrorOf><url>https://maven.example/m2</url></mirror></mirrors></settings>",
  });
  const go = { GOPROXY: `${mirror}/go,direct`, GOSUMDB: "sums.example+01234567+AAAA", GOPRIVATE: "own.example" };
  const proposal = proposeSetupSection(
    await detectRegistrySettings({ HOME, PATH, PIP_INDEX_URL: `${mirror}/simple`, ...go }),
  );
  const { allow_hosts, env } = setupSchema.parse(parse(renderSetupSection(proposal)).setup);
  expect(env).toMatchObject({
    CARGO_MIRROR_URL: `${mirror}/cargo/`,
    UV_DEFAULT_INDEX: `${mirror}/simple`,
    YARN_NPM_REGISTRY_SERVER: "https://yarn.example",
  });
  expect(env).not.toHaveProperty("npm_config_registry");
  expect(allow_hosts).toEqual(expect.arrayContaining(["crate-files.example", "wheel-files.example", "bun.example"]));
  for (const [program, kind, hosts, variables] of [
    ["go", "Go", ["go-files.example", "sums.example"], { GOPROXY: go.GOPROXY, GONOSUMDB: "own.example" }],
    ["mvn", "Maven", ["maven.example"], { MAVEN_MIRROR_URL: "https://maven.example/m2" }],
    ["micromamba", "conda-forge", ["conda.example"], { CONDA_CHANNEL_ALIAS: "https://conda.example/all" }],
  ]) {
    const found = { allow_hosts: expect.arrayContaining(hosts), env: variables };
    const expected = locate(program) ? found : { absent: expect.arrayContaining([kind]) };
    expect({ allow_hosts, env, absent: proposal.absent }).toMatchObject(expected);
  }
});

test("with no tool, the config says how to learn the hosts", async () => {
  const HOME = testFolder();
  await runInit([], { cwd: HOME, env: { HOME } });
  const { setup, file } = loadConfig(undefined, { HOME });
  expect(setup.allow_hosts).toEqual([]);
  expect(readFileSync(file, "utf8")).toMatch(/npm, Python, Go, Cargo, Maven, conda-forge\.\n#.*`agentbox onboard`/);
});

test("each login becomes an entry that works once it is uncommented, and holds no secret", async () => {
  const HOME = testFolder();
  writeFiles(HOME, {
    ".npmrc": `//npm.example/:_authToken=\${TEAM_TOKEN}`,
    ".yarnrc.yml": "npmScopes:\n  a: { npmRegistryServer: 'https://yarn.example/a', npmAuthToken: made-up-secret }",
    ".bunfig.toml": '[install.scopes]\nb = "https://npm.example/b/"',
    ".config/pypoetry/config.toml": '[repositories.own]\nurl = "https://poetry.example/simple"',
    ".config/pypoetry/auth.toml": '[http-basic.own]\npassword = "made-up-secret"',
  });
  const env = { HOME, PATH: "/nonexistent", UV_INDEX: "own=https://me:made-up-secret@uv.example/simple" };
  const text = renderSetupSection(proposeSetupSection(await detectRegistrySettings(env, { offline: true })));
  expect(text).not.toContain("made-up-secret");
  const setup = setupSchema.parse(parse(text.replace(/^ {2}# (?=registries| )/gm, "  ")).setup);
  expect(Object.values(setup.registries)).toMatchObject([
    { url: "https://npm.example/b/", token_env: "TEAM_TOKEN", npm: ["@b"] },
    { url: "https://yarn.example/a/", npm: ["@a"] },
    { url: "https://uv.example/simple/", username: "USERNAME", python: "extra" },
    { url: "https://poetry.example/simple/" },
  ]);
  expect(setupEnvFor({ setup }, "owner")).toMatchObject({
    "npm_config_@a:registry": "https://yarn.example/a/",
    PIP_EXTRA_INDEX_URL: "https://uv.example/simple",
    TEAM_TOKEN: "added-by-agentbox",
  });
});
