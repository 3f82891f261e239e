import { expect, test } from "vitest";
import {
  cleanTerminalOutput,
  escapeInvisible,
  formatElapsedTime,
  formatPercent,
  formatUsd,
} from "../../../src/dashboard/data/format.js";
import { buildTimeBuckets } from "../../../src/dashboard/data/periods.js";
import { layOutGraph, NODE_HEIGHT } from "../../../src/dashboard/plan/graph-layout.js";

test("figures keep their size at the edges of their units", () => {
  expect([0.04, 9.96, 59.6, 3599.7, undefined].map(formatElapsedTime)).toEqual(["0.0s", "10s", "1m 0s", "1h 0m", "–"]);
  expect([0, 0.00001, 0.0123, 1234.567].map((usd) => formatUsd(usd))).toEqual([
    "$0.00",
    "<$0.01",
    "$0.01",
    "$1,234.57",
  ]);
  expect([0, 0.001, 0.5, 0.999, 1].map(formatPercent)).toEqual(["0%", "1%", "50%", "99%", "100%"]);
});

test("characters that hide or turn text are spelled out, and colours are dropped", () => {
  expect(escapeInvisible("a\u202eb\x00\r\n\té")).toBe("a‹U+202E›b‹U+0000›‹U+000D›\n\té");
  expect(cleanTerminalOutput("\x1b[31mred\x1b[0m\r\n\x1b[2J\n")).toBe("red\n‹U+001B›[2J");
});

// A Monday, the day after Europe's clocks went forward.
const NOW = Date.parse("2026-03-30T10:10:10Z");

test.each([
  ["Asia/Kolkata", "24h", "2026-03-30T14:00+05:30", 23, 25],
  ["Asia/Kolkata", "today", "2026-03-30T14:00+05:30", 14, 24],
  ["Europe/Berlin", "yesterday", "2026-03-29T03:00+02:00", 2, 23],
  ["Europe/Berlin", "7d", "2026-03-28", 5, 8],
  ["Europe/Berlin", "last-week", "2026-03-29", 6, 7],
  ["America/Los_Angeles", "this-week", "2026-03-30", 0, 7],
  ["Pacific/Pago_Pago", "this-week", "2026-03-29", 6, 7],
  ["UTC", "last-month", "2026-02-28", 27, 28],
])("in %s, the stats of %s put %s in bar %i of %i", (time_zone, period, key, index, count) => {
  const buckets = buildTimeBuckets(period, { time_zone, groups: [{ key }] }, NOW);
  expect([buckets.findIndex(({ figures }) => figures), buckets.length]).toEqual([index, count]);
});

test.each([320, 1100])("at %i px, a graph's nodes lie below their needs, and apart from each other", (width) => {
  // Needs point both ways in the list, and the first step is wider than the page.
  const needs = [[29], ...Array.from({ length: 29 }, (_, n) => (n < 20 ? [] : [n - 19, n]))];
  const { places, nodeWidth, height } = layOutGraph(needs, width);
  for (const [node, { x, y }] of places.entries()) {
    expect([x >= 0, x + nodeWidth <= width + 0.001, y + NODE_HEIGHT <= height]).toEqual([true, true, true]);
    for (const need of needs[node]) expect(places[need].y + NODE_HEIGHT).toBeLessThan(y);
    expect(places.filter((other) => other.y === y && Math.abs(other.x - x) < nodeWidth)).toHaveLength(1);
  }
});
