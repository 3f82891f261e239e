import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { imageRegistryProblem } from "../../../src/config/image-registry.js";
import { parseConfig } from "../../../src/config/load.js";
import { findRegistryLogin } from "../../../src/launcher/executors/docker/engine/registry-login.js";
import {
  localBaseImageRecipe,
  requiredImageTags,
} from "../../../src/launcher/executors/docker/images/built-in-images.js";

const configWith = (fields) => {
  const file = { data_dir: "/data", repos_root: "/repos", models: { m: { backend: "script", script: "x" } } };
  return parseConfig(JSON.stringify({ ...file, ...fields }), "/agentbox.yaml", {});
};
const digest = (digit) => `sha256:${digit.repeat(64)}`;

test.each(["localhost", "registry:5000", "[::1]:5000/a", "10.0.0.1:5000", "eu.example.com/my-team/a_b.c"])(
  "%s is a registry",
  (text) => expect(imageRegistryProblem(text)).toBeUndefined(),
);

test.each([
  ["https://example.com/a", "without a scheme, as example.com/a"],
  ["example.com/a/", "without a trailing slash, as example.com/a"],
  ["HTTP://Example.com//\n", "without spaces or a scheme or a trailing slash or capital letters, as example.com"],
  ...[
    "",
    "team",
    "team/agentbox",
    "example.com/a:latest",
    "me:secret@example.com",
    "example.com//a",
    `a.b/${"c".repeat(1e6)}`,
  ].map((text) => [text, "must be a registry's host"]),
])("a bad registry is refused with its cause (%#)", (text, problem) => {
  expect(imageRegistryProblem(text)).toContain(problem);
});

test("the config refuses a registry with a scheme, a cut digest, and digests with no registry", () => {
  const tag = `agentbox-helper:${"0".repeat(16)}`;
  expect(() => configWith({ image_registry: "https://a.example" })).toThrow(
    /image_registry must be written without a scheme, as a.example/,
  );
  expect(() => configWith({ image_registry: "a.example", image_digests: { [tag]: "sha256:12" } })).toThrow(
    /64 hex digits/,
  );
  expect(() => configWith({ image_digests: { [tag]: digest("1") } })).toThrow(/needs image_registry/);
});

test("with a registry, our images are named by digest, and one with no digest is refused", () => {
  const { sandbox, helper } = requiredImageTags(undefined);
  const pins = { image_registry: "a.example:5000/b", image_digests: { [sandbox]: digest("1"), [helper]: digest("2") } };
  const pinned = {
    sandbox: `a.example:5000/b/agentbox-sandbox@${digest("1")}`,
    helper: `a.example:5000/b/agentbox-helper@${digest("2")}`,
  };
  expect(requiredImageTags(configWith(pins))).toEqual(pinned);
  expect(localBaseImageRecipe(configWith(pins))).toMatchObject({ tag: pinned.helper, parents: [] });
  expect(() => requiredImageTags(configWith({ ...pins, agents: { claude: { version: "2.0.0" } } }))).toThrow(
    /no digest for agentbox-sandbox:.*agentbox images push a.example:5000\/b/,
  );
});

const DOCKER_CONFIG = mkdtempSync(join(tmpdir(), "abx-login-"));
afterAll(() => rmSync(DOCKER_CONFIG, { recursive: true }));
const loginFrom = (text, registry) => {
  writeFileSync(join(DOCKER_CONFIG, "config.json"), text);
  return findRegistryLogin(registry, { DOCKER_CONFIG });
};
const auth = btoa("me:pass:word");
const login = { username: "me", password: "pass:word" };

test.each([
  [{ "a.example": { auth } }, "a.example/team", login],
  [{ "https://a.example/v2/": { auth } }, "a.example", login],
  [{ "a.example": login }, "a.example", login],
  [{ "a.example": { auth: btoa("me:"), identitytoken: "t" } }, "a.example", { identitytoken: "t" }],
  [{ "https://index.docker.io/v1/": { auth } }, "docker.io/team", login],
  [{ "a.example": { auth }, "a.example:5000": {}, "a.example:5000.b": { auth } }, "a.example:5000", undefined],
])("of the logins %j, %s gets its own", async (auths, registry, expected) => {
  const found = await loginFrom(`\uFEFF${JSON.stringify({ auths })}\r\n`, registry);
  expect(found).toEqual(expected && { ...expected, serveraddress: expect.any(String) });
});

test("an empty file has no login, and a broken one is named", async () => {
  expect(await loginFrom("", "a.example")).toBeUndefined();
  await expect(loginFrom("{", "a.example")).rejects.toThrow(/config.json, which holds Docker's logins, is not JSON/);
});
