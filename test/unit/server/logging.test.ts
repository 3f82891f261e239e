import { expect, test } from "vitest";
import { readCredentials } from "../../../src/gateway/upstreams/credentials.js";
import { createLogger } from "../../../src/service/logging.js";

test("no key, token, password or field of a library's error reaches a log", () => {
  const lines = [];
  const log = createLogger("gateway", { write: (line) => lines.push(JSON.parse(line)) });
  const key = 'made-up-"key"-41d8';
  readCredentials("m", { backend: "openai", headers: { "x-api-key": key } });
  const cause = Object.assign(new Error(`refused ${key} at https://me:hunter2@example.invalid/v1`), {
    code: "E_NO",
    request: { prompt: "private" },
  });
  log.error({ err: new Error("outer", { cause }) }, `token abx-${"t".repeat(32)}`);
  expect(JSON.stringify(lines)).not.toMatch(/41d8|hunter2|private|tttt/);
  expect(lines).toMatchObject([
    {
      msg: "token [redacted]",
      err: { cause: { code: "E_NO", message: "refused [redacted] at https://[redacted]@example.invalid/v1" } },
    },
  ]);
});

test("what a terminal would act on is escaped in a log, which keeps its value", () => {
  const lines = [];
  const message = "a\u009b2J\u202e\u001b\nb";
  createLogger("server", { write: (line) => lines.push(line) }).error(message);
  expect(lines).toEqual([expect.stringMatching(/^[ -~]+\n$/)]);
  expect(JSON.parse(lines[0]).msg).toBe(message);
});
