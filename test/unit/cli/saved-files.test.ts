// Files as people save them, and paths as people write them.
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterEach, describe, expect, test, vi } from "vitest";
import { flagsToRequest } from "../../../src/cli/operations/flags-to-request.js";
import { findApiToken } from "../../../src/client/find-token.js";
import { readTextInput } from "../../../src/client/read-text.js";
import { loadConfig, parseConfig } from "../../../src/config/load.js";
import { readSetupCaBundle } from "../../../src/config/pem-file.js";
import { readApiKey } from "../../../src/gateway/upstreams/credentials.js";
import { readScriptTurns } from "../../../src/gateway/upstreams/scripted-model.js";
import { inlinePromptFile } from "../../../src/mcp/tools.js";
import { testFolder } from "../../support/api-double.js";
import { SAVED_AS } from "../../support/saved-as.js";

afterEach(() => vi.unstubAllEnvs());

function homeWith(files) {
  const home = testFolder();
  vi.stubEnv("HOME", home);
  for (const [name, data] of Object.entries(files)) writeFileSync(join(home, name), data, { mode: 0o600 });
  return home;
}

const CONFIG = `data_dir: ~/data/
repos_root: [~/code/, { path: /srv/private/, local_only: true }]
python_env_roots: [~/venvs/]
skills_dir: ~/skills/
setup: { ca_bundle: ~/ca.pem }
agents:
  antigravity: { binary: ~/bin/agy }
models:
  remote:
    backend: anthropic
    model_name: m
    api_key_file: ~/key
    description: |
      Café
      au lait
  local: { backend: vllm, image: i, hub_token_file: ~/hub }
  smoke: { backend: script, script: ~/turns.yaml }
`;
const TASK = "Fix the café.\n\nThen test it.\n";
const TASK_FIELDS = [{ name: "task", required: true }];

describe.each(Object.entries(SAVED_AS))("saved as %s", (_, save) => {
  test("a config, with ~ and a trailing slash in every path", () => {
    const home = homeWith({ "agentbox.yaml": save(CONFIG) });
    expect(loadConfig("~/agentbox.yaml", {})).toMatchObject({
      file: `${home}/agentbox.yaml`,
      data_dir: `${home}/data`,
      repos_root: [`${home}/code`, "/srv/private"],
      local_only: ["/srv/private"],
      python_env_roots: [`${home}/venvs`],
      skills_dir: `${home}/skills`,
      setup: { ca_bundle: `${home}/ca.pem` },
      agents: { antigravity: { binary: `${home}/bin/agy` } },
      models: {
        remote: { api_key_file: `${home}/key`, description: "Café\nau lait\n" },
        local: { hub_token_file: `${home}/hub` },
        smoke: { script: `${home}/turns.yaml` },
      },
    });
  });

  test("a task file and a prompt_file", async () => {
    homeWith({ "task.md": save(TASK) });
    expect(await flagsToRequest(TASK_FIELDS, { task_file: "~/task.md" }, {})).toEqual({ task: TASK });
    expect(await inlinePromptFile({ prompt_file: "~/task.md" }, "/elsewhere")).toEqual({ prompt: TASK });
  });

  test("a CA bundle, with notes, indentation and a key among its certificates", () => {
    const pem = (label) => `-----BEGIN ${label}-----\nQUJD\n-----END ${label}-----\n`;
    const text = `${pem("CERTIFICATE")}subject=b\n${pem("CERTIFICATE").replace(/^/gm, "  ")}${pem("PRIVATE KEY")}`;
    expect(readSetupCaBundle(join(homeWith({ ca: save(text) }), "ca"))).toBe(pem("CERTIFICATE").repeat(2));
  });

  test("a key, a token and a script", () => {
    const home = homeWith({ key: save("made-up-key\n"), "turns.yaml": save("turns:\n  - text: Café\n") });
    expect(readApiKey("m", { api_key_file: join(home, "key") })).toBe("made-up-key");
    expect(findApiToken(undefined, { AGENTBOX_API_TOKEN_FILE: "~/key" })).toBe("made-up-key");
    expect(readScriptTurns(join(home, "turns.yaml"))).toEqual([{ text: "Café" }]);
  });
});

test("~ and a trailing slash in flags and variables", async () => {
  const home = homeWith({ "agentbox.yaml": CONFIG, "schema.json": '{"type":"object"}' });
  const flags = { repo_path: "~/code/app/", python_env: "~/venvs/a/", json_schema: "~/schema.json" };
  expect(await flagsToRequest([{ name: "repo_path", required: true }], flags, {})).toEqual({
    repo_path: `${home}/code/app`,
    python_env: `${home}/venvs/a`,
    json_schema: { type: "object" },
  });
  const env = { AGENTBOX_CONFIG: "~/agentbox.yaml", AGENTBOX_DATA: "~/d/", AGENTBOX_REPOS_ROOT: "~/a/:/b/" };
  expect(loadConfig(undefined, env)).toMatchObject({ data_dir: `${home}/d`, repos_root: [`${home}/a`, "/b"] });
});

test.each(["API_KEY=made-up", '"made-up"', "'made-up'"])("%s, as in an env file, is not taken for a key", (text) => {
  const key = join(homeWith({ key: text }), "key");
  expect(() => readApiKey("m", { api_key_file: key })).toThrow("holds more than a key; put the key alone in that file");
  expect(() => findApiToken(undefined, { AGENTBOX_API_TOKEN_FILE: key })).toThrow("must hold a token and nothing else");
});

test("a key in base64 is not taken for a line of an env file", () => {
  expect(readApiKey("m", { api_key_file: join(homeWith({ key: "MADE_UP==" }), "key") })).toBe("MADE_UP==");
});

test("a CRLF among plain line ends is kept", async () => {
  homeWith({ task: "Keep this line:\nwindows\r\n" });
  expect(await readTextInput("~/task")).toBe("Keep this line:\nwindows\r\n");
});

test.each([
  ["data_dir: ~\nrepos_root: /r", "c.yaml:1: data_dir is a bare ~"],
  ["repos_root: ~", "c.yaml:1: repos_root is a bare ~"],
  ["repos_root:\n  - ~", "c.yaml:2: repos_root.0 is a bare ~"],
  ["repos_root:\u00a0/r", "c.yaml:1: This is not valid YAML: it has a no-break space"],
  ["# Old line ends\rrepos_root: /r\rdata_dir: d", "c.yaml:3: data_dir must be an absolute path"],
  ["repos_root: ~ann/code", "must be an absolute path"],
  ["repos_root: C:\\code", "must be an absolute path"],
])("the cause is named in %j", (text, cause) => {
  expect(() => parseConfig(`${text}\nmodels: { m: { backend: script, script: s } }`, "c.yaml", {})).toThrow(cause);
});

test("the cause is named for a legacy code page and for a folder", async () => {
  const home = homeWith({ latin: Buffer.from(TASK, "latin1") });
  mkdirSync(join(home, "tasks"));
  await expect(readTextInput("~/latin")).rejects.toThrow("~/latin is not UTF-8 or UTF-16 text; save it as UTF-8.");
  await expect(readTextInput("~/tasks/")).rejects.toThrow("Cannot read ~/tasks/: it is a folder.");
});
