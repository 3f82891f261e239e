import { expect, test } from "vitest";
import { WorkspaceGrowthEstimate } from "../../../src/server/lifecycle/monitors/disk-monitor.js";

const estimate = (unwatched = false) => new WorkspaceGrowthEstimate(100, { freeBytes: 1000, now: 0, unwatched });

test("nothing is measured until the disk has lost as much as the limit, whatever was freed in between", () => {
  const growth = estimate();
  for (const free of [940, 2000, 1961]) growth.observe(free);
  expect(growth.isDue(1000)).toBe(false);
  growth.observe(1960);
  expect(growth.isDue(1000)).toBe(true);
});

test("a measurement replaces the estimate, and what was lost while it ran counts on top", () => {
  const growth = estimate(true);
  const report = growth.beginMeasuring(0);
  growth.observe(970);
  expect(growth.isDue(10)).toBe(false);
  report(60, 100);
  expect(growth.couldBeOver).toBe(false);
  growth.observe(960);
  expect(growth.couldBeOver).toBe(true);
});

test("a slow or failed measurement is followed by a pause, and no estimate is trusted for ever", () => {
  const growth = estimate(true);
  growth.beginMeasuring(0)(undefined, 2000);
  expect([growth.isDue(9999), growth.isDue(10_000)]).toEqual([false, true]);
  expect([estimate().isDue(299_999), estimate().isDue(300_000)]).toEqual([false, true]);
});
