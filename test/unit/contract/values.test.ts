import { expect, test } from "vitest";
import { envNameProblem } from "../../../src/contract/public/task-env.js";
import { parseBytes, parseDurationMs } from "../../../src/util/units.js";

test.each([
  ["45s", 45_000],
  ["1.5h", 5_400_000],
  ["1h30m", 5_400_000],
  ["250ms", 250],
  ["0", 0],
  ["20", undefined],
  ["-1s", undefined],
  ["", undefined],
])("the duration %j is %s ms", (text, ms) => expect(parseDurationMs(text)).toBe(ms));

test.each([
  ["8g", 8 * 2 ** 30],
  ["512 MiB", 2 ** 29],
  [4096, 4096],
  ["lots", undefined],
])("the size %j is %s bytes", (text, bytes) => expect(parseBytes(text)).toBe(bytes));

test.each([
  ["GITHUB_TOKEN", /secret/],
  ["my_api_key", /secret/],
  ["DB_PASSWORD", /secret/],
  ["AUTHORIZATION", /secret/],
  ["NODE_OPTIONS", /inject/],
  ["LD_PRELOAD", /inject/],
  ["BASH_ENV", /inject/],
  ["GIT_CONFIG_COUNT", /inject/],
  ["ANTHROPIC_BASE_URL", /set by agentbox/],
  ["AGENTBOX_RUN", /set by agentbox/],
  ["A=B", /valid/],
])("%s cannot be set in a sandbox", (name, why) => expect(envNameProblem(name)).toMatch(why));

test.each(["CI", "NODE_ENV", "TZ", "GIT_AUTHOR_NAME"])("%s can", (name) =>
  expect(envNameProblem(name)).toBeUndefined(),
);
