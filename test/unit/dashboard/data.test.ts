import * as fs from "node:fs";
import { join } from "node:path";
import parseDiff from "parse-diff";
import { afterEach, expect, test, vi } from "vitest";
import {
  cleanTerminalOutput,
  escapeInvisible,
  formatElapsedTime,
  formatPercent,
  formatUsd,
} from "../../../src/dashboard/data/format.js";
import { bucketStarts, fillBuckets } from "../../../src/dashboard/data/periods.js";
import { displayFileName } from "../../../src/dashboard/task/read-patch.js";
import { testFolder } from "../../support/api-double.js";
import { git, makeRepo } from "../../support/repos.js";

afterEach(() => vi.unstubAllEnvs());

test("figures keep their size at the edges of their units", () => {
  expect([0.04, 9.96, 59.6, 3599.7, undefined].map(formatElapsedTime)).toEqual(["0.0s", "10s", "1m 0s", "1h 0m", "–"]);
  expect([0, 0.00001, 0.0123, 1234.567].map(formatUsd)).toEqual(["$0.00", "<$0.0001", "$0.0123", "$1,234.57"]);
  expect([0, 0.001, 0.5, 0.999, 1].map(formatPercent)).toEqual(["0%", "1%", "50%", "99%", "100%"]);
});

test("characters that hide or turn text are spelled out, and colours are dropped", () => {
  expect(escapeInvisible("a\u202eb\x00\r\n\té")).toBe("a‹U+202E›b‹U+0000›‹U+000D›\n\té");
  expect(cleanTerminalOutput("\x1b[31mred\x1b[0m\r\n\x1b[2J\n")).toBe("red\n‹U+001B›[2J");
});

test.each([
  ["Asia/Kolkata", "24h", "hour", "2026-03-30T14:00+05:30", 22],
  ["Europe/Berlin", "7d", "day", "2026-03-28", 4],
  ["America/Los_Angeles", "7d", "day", "2026-03-30", 6],
])("in %s, the stats of %s by %s fall in the right bar", (zone, period, by, key, index) => {
  vi.stubEnv("TZ", zone);
  const buckets = fillBuckets(bucketStarts(period, new Date("2026-03-30T10:10:10Z")), {
    by,
    groups: [{ key }],
  });
  expect(buckets.findIndex(({ figures }) => figures)).toBe(index);
});

test("a diff names its files as they are, whatever their names and lines", () => {
  const repo = makeRepo(join(testFolder(), "repo"), { old: "same\n", gone: "-- a/forged\n" });
  const names = ["a b.txt", 'q"uote\\d', "line\nbreak", "é.txt"];
  for (const name of names) fs.writeFileSync(join(repo, name), "++ b/forged\ndiff --git a/x b/x");
  fs.writeFileSync(join(repo, "binary é"), "\0\x01");
  fs.renameSync(join(repo, "old"), join(repo, "new"));
  fs.rmSync(join(repo, "gone"));
  git(repo, "add", "--all");
  const files = parseDiff(git(repo, "diff", "--cached", "--binary", "--find-renames"));
  expect(files.map(displayFileName).sort()).toEqual([...names, "binary é", "old → new", "gone"].sort());
});
