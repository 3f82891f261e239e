import { describe, expect, test } from "vitest";
import { parseConfig } from "../../../src/config/load.js";
import { decodeTextOrThrow } from "../../../src/config/text-file.js";

const FILE = "/etc/agentbox/agentbox.yaml";
const MINIMAL = "repos_root: [/srv/repos/]\nmodels:\n  smoke: { backend: script, script: ./turns.yaml }\n";
const parse = (text, env = {}) => parseConfig(text, FILE, { HOME: "/home/ada", ...env });

test("a minimal config gets every default, and paths are made absolute", () => {
  expect(parse(MINIMAL)).toMatchObject({
    data_dir: "/home/ada/.local/share/agentbox",
    repos_root: ["/srv/repos"],
    default_model: "smoke",
    owner: { uid: process.getuid(), gid: process.getgid() },
    models: { smoke: { script: "/etc/agentbox/turns.yaml", max_agents: 4, token_budget: 20_000_000 } },
    sandbox: { memory: 8 * 2 ** 30, cpus: 4, pids: 4096 },
    limits: { prompt: 10 * 2 ** 20, timeout: 1_800_000, max_timeout: 14_400_000, kill_grace: 10_000 },
  });
});

test("variables override data_dir and repos_root", () => {
  const config = parse(`${MINIMAL}data_dir: /var/a`, { AGENTBOX_DATA: "/var/b", AGENTBOX_REPOS_ROOT: "/x:/y/" });
  expect(config).toMatchObject({ data_dir: "/var/b", repos_root: ["/x", "/y"] });
});

test("a plain number is minutes", () => {
  expect(parse(`${MINIMAL}limits: { timeout: 5, no_progress: 90s }`).limits).toMatchObject({
    timeout: 300_000,
    no_progress: 90_000,
  });
});

describe("a mistake is reported with its file, line and key", () => {
  test.each([
    ["limits:\n  timout: 5m", "5: limits.timout is not a known key."],
    ["limits:\n  timeout: soon", "5: limits.timeout must be a duration above zero"],
    ["sandbox:\n\n  pids: many", "6: sandbox.pids must be a number."],
    ["default_model: big", "4: default_model must be one of: smoke."],
    ["data_dir: here", "4: data_dir must be an absolute path."],
    [`data_dir: /${"a".repeat(90)}`, "4: data_dir (/aaa"],
    ["owner: { uid: 64000, gid: 1 }", "4: owner.uid must not be 64000"],
    ["  two:\n    backend: telepathy", "5: models.two.backend must be one of: "],
    ["  two:\n    backend: anthropic", "4: models.two.model_name is required."],
    ["agents:\n  mine: { image: x }", "5: agents.mine.command is required"],
    ["agents:\n  claude: { command: [sh] }", "5: agents.claude.command cannot be set for a built-in agent"],
    ["repos_root: [/a]", "4: This is not valid YAML: Map keys must be unique."],
  ])("%j", (added, expected) => {
    expect(() => parse(MINIMAL + added)).toThrow(
      expect.objectContaining({ exitCode: 65, message: expect.stringContaining(`${FILE}:${expected}`) }),
    );
  });

  test("a key pasted in place of a variable's name is not repeated", () => {
    const text = `${MINIMAL}  two: { backend: anthropic, model_name: x, api_key_env: sk-made-up }`;
    expect(() => parse(text)).toThrow(/^(?!.*sk-made-up).*api_key_env must be the name of an environment variable/);
  });
});

test.each([
  ["a byte-order mark", Buffer.from(`\ufeff${MINIMAL}`)],
  ["CRLF", Buffer.from(MINIMAL.replaceAll("\n", "\r\n"))],
  ["UTF-16 LE", Buffer.from(`\ufeff${MINIMAL}`, "utf16le")],
  ["UTF-16 BE", Buffer.from(`\ufeff${MINIMAL}`, "utf16le").swap16()],
])("a config saved with %s reads the same", (_, bytes) => {
  expect(parse(decodeTextOrThrow(bytes, FILE, "invalid_config"))).toEqual(parse(MINIMAL));
});

test.each([
  ["LE", Buffer.from(MINIMAL, "utf16le")],
  ["BE", Buffer.from(MINIMAL, "utf16le").swap16()],
  ["LE, with other letters than ASCII", Buffer.from(`# Café\n${MINIMAL}`, "utf16le")],
])("UTF-16 without a byte-order mark is refused as such (%s)", (_, bytes) => {
  expect(() => decodeTextOrThrow(bytes, FILE, "invalid_config")).toThrow("UTF-16 without a byte-order mark");
});
