import { expect, test } from "vitest";
import { envNameProblem } from "../../../src/contract/public/task-env.js";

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
