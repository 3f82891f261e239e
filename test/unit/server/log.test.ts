import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, expect, test, vi } from "vitest";
import { appendLineOnce } from "../../../src/server/log/append-and-rotate.js";
import { DelegationLogWriter } from "../../../src/server/log/delegation-log-writer.js";
import { Store } from "../../../src/server/store/store.js";

const dir = mkdtempSync(join(tmpdir(), "abx-log-"));
afterAll(() => rmSync(dir, { recursive: true }));

test("a line is written once, wherever a crash cut its first writing", () => {
  const path = join(dir, "cut.jsonl");
  const [earlier, line] = ['{"id":"a"}\n', '{"id":"b","label":"é"}'];
  const whole = Buffer.from(`${line}\n`);
  for (let written = 0; written <= whole.length; written++) {
    writeFileSync(path, Buffer.concat([Buffer.from(earlier), whole.subarray(0, written)]));
    expect(appendLineOnce(path, line)).toEqual({ torn: false });
    expect(readFileSync(path, "utf8")).toBe(`${earlier}${line}\n`);
  }
});

test.each(['{"id":"x', `{"id":"${"x".repeat(100)}`])("a torn line of unknown origin spoils no other: %s", (torn) => {
  const path = join(dir, "torn.jsonl");
  writeFileSync(path, torn);
  expect(appendLineOnce(path, '{"id":"b"}')).toEqual({ torn: true });
  expect(readFileSync(path, "utf8")).toBe(`${torn}\n{"id":"b"}\n`);
});

test("lines that cannot be written are kept, and land in order once they can", () => {
  const store = new Store(join(dir, "state.db"));
  const logger = { error: vi.fn(), warn: vi.fn() };
  const path = join(dir, "later", "delegations.jsonl");
  const log = new DelegationLogWriter(store, path, logger);
  log.queue("refusal", "owner", { label: "one\u2028\n\u009b" });
  log.queue("cleanup", "owner", {});
  log.flush();
  expect(logger.error).toHaveBeenCalledOnce();

  mkdirSync(join(dir, "later"));
  log.flush();
  log.flush();
  const text = readFileSync(path, "utf8");
  expect(text).toMatch(/^([ -~]+\n){2}$/);
  expect(
    text
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line)),
  ).toMatchObject([
    { v: 1, type: "refusal", user: "owner", label: "one\u2028\n\u009b" },
    { v: 1, type: "cleanup" },
  ]);
  store.close();
});
