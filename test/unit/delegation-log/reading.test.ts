import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gzipSync } from "node:zlib";
import fc from "fast-check";
import { describe, expect, it, onTestFinished, vi } from "vitest";
import { logApi } from "../../../src/contract/public/log-api.js";
import { parseTimeFilter, TimeZone } from "../../../src/contract/time-zone.js";
import { forEachLogLine } from "../../../src/delegation-log/read-lines.js";
import { readLogPage } from "../../../src/delegation-log/read-page.js";
import { listLogSegments } from "../../../src/delegation-log/segments.js";
import { readLogStats } from "../../../src/delegation-log/stats.js";
import { jsonl, runOf, taskLine, usageOf } from "../../support/log-lines.js";

const CURRENT = "delegations.jsonl";

function logOf(files) {
  const dir = fs.mkdtempSync(join(tmpdir(), "abx-"));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  for (const [name, text] of Object.entries(files)) {
    fs.writeFileSync(join(dir, name), name.endsWith(".gz") && typeof text === "string" ? gzipSync(text) : text);
  }
  return dir;
}

const numbered = (n, fields = {}) => taskLine({ ts: new Date(1.8e12 + n * 1000).toJSON(), label: `${n}`, ...fields });
const text = (...numbers) => jsonl(numbers.map((n) => numbered(n)));
const labels = ({ lines }) => lines.map(({ label }) => Number(label));

async function readAll(dir, request, options?) {
  const all = { lines: [], damaged: 0 };
  for (let page = { more: true, cursor: undefined }; page.more; ) {
    page = await readLogPage(dir, { ...request, cursor: page.cursor }, options);
    all.lines.push(...page.lines);
    all.damaged += page.damaged;
  }
  return all;
}

describe("pages", () => {
  it("give every match and every damaged line once, in either order, over plain and compressed files", async () => {
    const kinds = fc.constantFrom("ann", "ann", "bob", "long", "torn", "huge");
    const files = fc.array(fc.tuple(fc.boolean(), fc.array(kinds, { maxLength: 8 })), { minLength: 1, maxLength: 3 });
    const property = fc.asyncProperty(files, fc.integer({ min: 1, max: 6 }), async (layout, limit) => {
      const expected = { numbers: [], damaged: 0 };
      let n = 0;
      const lineOf = (kind) => {
        if (kind === "bob") return jsonl([numbered(++n, { user: "bob" })]);
        if (kind === "torn" || kind === "huge") {
          expected.damaged++;
          return kind === "torn" ? `${text(0).slice(0, 300)}\n` : `${"x".repeat(1_200_000)}\n`;
        }
        expected.numbers.push(++n);
        return jsonl([numbered(n, kind === "long" ? { error: "é".repeat(200_000) } : {})]);
      };
      const named = layout.map(([gzip, lines], at) => [
        at === layout.length - 1 ? CURRENT : `delegations-00000${at}.jsonl${gzip ? ".gz" : ""}`,
        ["ann", ...lines].map(lineOf).join(""),
      ]);
      const dir = logOf(Object.fromEntries(named));
      for (const order of ["oldest", "newest"]) {
        const all = await readAll(dir, { order, limit, user: "ann" }, { maxBytes: 500_000 });
        const numbers = order === "oldest" ? labels(all) : labels(all).reverse();
        expect({ numbers, damaged: all.damaged }).toEqual(expected);
        expect(all.lines.some(({ error }) => error?.includes("\ufffd"))).toBe(false);
      }
    });
    await fc.assert(property, { seed: 9, numRuns: 12 });
  });

  it("go on from a cursor through a rename, compression, a truncation and a deletion", async () => {
    const dir = logOf({});
    const at = (name) => join(dir, name);
    let cursor;
    const news = async () => {
      const page = await readLogPage(dir, { order: "oldest", cursor });
      cursor = page.cursor;
      expect(page.damaged).toBe(0);
      return labels(page);
    };
    expect(await news()).toEqual([]);
    const [first, second] = [text(1), text(2)];
    fs.writeFileSync(at(CURRENT), first + second.slice(0, 50));
    expect(await news()).toEqual([1]);

    fs.writeFileSync(at("delegations-000001.jsonl.gz"), gzipSync(first + second));
    fs.writeFileSync(at(CURRENT), "");
    expect([await news(), await news()]).toEqual([[2], []]);
    fs.writeFileSync(at("delegations-000002.jsonl"), text(3));
    fs.writeFileSync(at(CURRENT), text(4));
    expect(await news()).toEqual([3, 4]);

    fs.appendFileSync(at(CURRENT), text(5));
    fs.copyFileSync(at(CURRENT), at(`${CURRENT}.1`));
    expect(labels(await readAll(dir, {}))).toEqual([5, 4, 3, 2, 1]);
    fs.writeFileSync(at(CURRENT), text(6, 7, 8));
    expect(await news()).toEqual([5, 6, 7, 8]);

    fs.writeFileSync(at(CURRENT), text(9));
    expect([await news(), await news()]).toEqual([[9], []]);
  });

  it("of a compressed file are read from its start if there is no room for a copy", async () => {
    const dir = logOf({ "delegations-000001.jsonl.gz": text(1, 2, 3) });
    vi.stubEnv("TMPDIR", join(dir, "missing"));
    onTestFinished(() => vi.unstubAllEnvs());
    expect(labels(await readAll(dir, { order: "oldest", limit: 1 }))).toEqual([1, 2, 3]);
    expect(labels(await readAll(dir, { order: "newest", limit: 1 }))).toEqual([3, 2, 1]);
  });

  it("find a file that is rotated between its listing and its reading", async () => {
    const dir = logOf({ [CURRENT]: text(1, 2) });
    const [part] = listLogSegments(dir);
    fs.renameSync(part.path, join(dir, "delegations-000001.jsonl"));
    fs.writeFileSync(part.path, text(3));
    const lines = [];
    await forEachLogLine(dir, part, 0, (line) => !lines.push(line));
    expect(labels({ lines })).toEqual([1, 2]);
  });

  it("count a broken archive, and JSON that is no line, as damage", async () => {
    const wrong = [null, 7, { v: 1 }, numbered(3, { runs: [runOf({ usage: { ...usageOf(1), input_tokens: "1" } })] })];
    const dir = logOf({
      "delegations-000001.jsonl.gz": gzipSync(text(1)).subarray(0, -8),
      "delegations-000002.jsonl.gz": Buffer.from("not gzip"),
      [CURRENT]: text(2) + jsonl(wrong),
    });
    const all = await readAll(dir, { order: "oldest" });
    expect([labels(all), all.damaged, (await readLogStats(dir, {})).damaged]).toEqual([[1, 2], 6, 6]);
  });

  it.each([
    [{ model: "small" }, [1, 2]],
    [{ model: "big", agent: "claude" }, []],
    [{ state: "failed" }, [2, 3]],
    [{ kind: "timeout" }, [2]],
    [{ handle: "tidy-moose-ec7f", user: "ann", model: "big" }, [2]],
    [{ type: "check" }, [3]],
    [{ repo: "/other" }, [3]],
    [{ since: numbered(2).ts, until: numbered(3).ts }, [2]],
  ])("filter by %j", async (filters, expected) => {
    const runs = [runOf(), runOf({ model: "big", agent: "codex" })];
    const check = { v: 1, type: "check", ts: numbered(3).ts, user: "ann", label: "3", passed: false, repo: "/other" };
    const dir = logOf({
      [CURRENT]: jsonl([numbered(1), numbered(2, { runs, state: "failed", kind: "timeout" }), check]),
    });
    expect(labels(await readLogPage(dir, { ...filters, order: "oldest" }))).toEqual(expected);
  });
});

describe("times", () => {
  const now = Date.parse("2026-03-29T22:30Z");
  it.each([
    ["since", "12h", "UTC", "2026-03-29T10:30Z"],
    ["since", "today", "UTC", "2026-03-29T00:00Z"],
    ["since", "today", "Europe/Berlin", "2026-03-29T22:00Z"],
    ["since", "yesterday", "Europe/Berlin", "2026-03-28T23:00Z"],
    // It is Sunday in UTC, and already Monday in Berlin.
    ["since", "this-week", "UTC", "2026-03-23T00:00Z"],
    ["since", "this-week", "Europe/Berlin", "2026-03-29T22:00Z"],
    ["since", "last week", "Europe/Berlin", "2026-03-22T23:00Z"],
    ["until", "last-week", "Europe/Berlin", "2026-03-29T22:00Z"],
    ["since", "this-month", "America/New_York", "2026-03-01T05:00Z"],
    ["until", "this-month", "America/New_York", "2026-04-01T04:00Z"],
    ["since", "last-month", "Asia/Kathmandu", "2026-01-31T18:15Z"],
    ["until", "2026-03-29", "Europe/Berlin", "2026-03-29T22:00Z"],
    ["since", "2026-01-31 08:00", "Asia/Kathmandu", "2026-01-31T02:15Z"],
    ["since", "2026-01-31T08:00-05:00", "Asia/Kathmandu", "2026-01-31T13:00Z"],
    ["since", "2022-09-11", "America/Santiago", "2022-09-11T04:00Z"],
  ])("%s %s in %s is %s", (field, given, zone, expected) => {
    expect(parseTimeFilter(field, given, new TimeZone(zone), now)).toBe(Date.parse(expected));
  });

  it.each(["12", "2026-02-30", "2026-13-01", "2026-01-31T25:00", "next week"])("%s is refused", (given) => {
    expect(() => parseTimeFilter("since", given, new TimeZone("Europe/Berlin"), now)).toThrow(/since must be/);
  });
});

describe("stats", () => {
  const statsOf = async (lines, request = {}) => {
    const stats = logApi.get_stats.response.parse(await readLogStats(logOf({ [CURRENT]: jsonl(lines) }), request));
    return { ...Object.fromEntries(stats.groups.map((group) => [group.key, group])), total: stats.total };
  };

  it("gives each model its own runs' tokens and outcome, and the branch to the one that was chosen", async () => {
    const big = { model: "big", usage: usageOf(10, 0.1) };
    const lines = [
      taskLine({ runs: [runOf({ kind: "checks_failed" }), runOf({ ...big, round: 2, chosen: true })] }),
      taskLine({ run: 5, runs: [runOf({ chosen: true }), runOf({ ...big, attempt: 2, checks_passed: true })] }),
      taskLine({ run: 7, runs: [runOf({ cancelled: true }), runOf({ ...big, attempt: 2, chosen: true })] }),
      taskLine({ run: 9, commit: undefined }),
    ];
    const { small, big: large, total } = await statsOf(lines);
    expect(small).toMatchObject({ completed: 2, failed: 1, cancelled: 1, pass_rate: 2 / 3, passing_branches: 1 });
    expect(small).toMatchObject({ usage: { total_tokens: 2000, cost_usd: undefined }, cache_hit_rate: 0.5 });
    expect(large).toMatchObject({ completed: 3, usage: { cost_usd: 0.3 }, cost_per_passing_branch_usd: 0.15 });
    expect(large.run_seconds).toEqual({ median: 7, p95: 7 });
    expect(total).toMatchObject({ tasks: 4, runs: 7, passing_branches: 3, usage: { total_tokens: 2150 } });
    expect((await statsOf(lines, { model: "big", by: "user" })).ann).toEqual({ ...large, key: "ann" });
  });

  const sortKeys = (_key, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort()) : value;
  it.each([
    ["with its keys sorted", (line) => JSON.stringify(line, sortKeys)],
    ["with spaces", (line) => JSON.stringify(line, null, 1).replaceAll("\n", "")],
    ["with its time far from its start", (line) => JSON.stringify({ id: line.id, note: "x".repeat(20_000), ...line })],
  ])("gives a period's figures from a log written anew %s", async (_how, write) => {
    const [old, current] = ["01", "03"].map((month) => taskLine({ ts: `2020-${month}-01T00:00:00.000Z` }));
    const dir = logOf({ "delegations-000001.jsonl": `${write(old)}\n`, [CURRENT]: `${write(current)}\n` });
    const { total, damaged } = await readLogStats(dir, { since: "2020-01-01", until: "2020-03-01" });
    expect([total, damaged]).toEqual([(await readLogStats(logOf({ [CURRENT]: jsonl([old, current]) }), {})).total, 0]);
    expect((await readAll(dir, { until: "2020-02-01" })).lines).toMatchObject([{ id: old.id }]);
  });

  it("lists the names of what it counted, if asked", async () => {
    const runs = [runOf({ model: "big", agent: "codex" }), runOf({ attempt: 2, chosen: true })];
    const lines = [
      taskLine({ runs }),
      taskLine({ user: "bob", repo: "/b" }),
      taskLine({ user: "cy", state: "failed" }),
    ];
    const dir = logOf({ [CURRENT]: jsonl(lines) });
    expect((await readLogStats(dir, { names: true, state: "completed" })).names).toEqual({
      model: ["big", "small"],
      agent: ["claude", "codex"],
      repo: ["/b", "/home/ann/src/shop"],
      user: ["ann", "bob"],
    });
    expect((await readLogStats(dir, {})).names).toBeUndefined();
  });

  it("gives percentiles to three digits", async () => {
    const lines = Array.from({ length: 200 }, (_, n) => taskLine({ wait: 200 - n, run: (n + 1) * 1.2341 }));
    expect((await statsOf(lines)).total).toMatchObject({
      wait_seconds: { median: 100, p95: 190 },
      run_seconds: { median: 123, p95: 234 },
    });
  });

  it("takes days and hours in the given zone, also when its clocks go back", async () => {
    const lines = ["24T22:30", "25T00:30", "25T01:30"].map((time) => taskLine({ ts: `2026-10-${time}:00.000Z` }));
    const keys = async (by, time_zone) => Object.keys(await statsOf(lines, { by, time_zone })).slice(0, -1);
    expect(await keys("day")).toEqual(["2026-10-24", "2026-10-25"]);
    expect(await keys("day", "Europe/Berlin")).toEqual(["2026-10-25"]);
    const hours = ["00:00+02:00", "02:00+02:00", "02:00+01:00"];
    expect(await keys("hour", "Europe/Berlin")).toEqual(hours.map((hour) => `2026-10-25T${hour}`));
  });

  it("refuses more groups than it may hold", async () => {
    const lines = Array.from({ length: 2001 }, (_, n) => taskLine({ repo: `/${n}` }));
    await expect(statsOf(lines, { by: "repo" })).rejects.toThrow(/over 2000 groups/);
  });
});
