import { expect, test } from "vitest";
import { PACKAGE_ROOT } from "../../../dist/util/package-root-and-version.js";
import { RELEASES, readFixture } from "../../support/releases.js";
import { breaksBetween, parseSurface, readSurface } from "../../support/surface.js";

test.each(RELEASES)("every tool, route, command, config key and export of %s is still offered", async (release) => {
  const before = parseSurface(readFixture(release, "surface.txt"));
  expect(before["tool delegate_task"]["$.task"]).toEqual(["string", "required"]);
  expect(breaksBetween(before, await readSurface(PACKAGE_ROOT))).toEqual([]);
});

const BEFORE = { $: ["object"], "$.id": ["string", "required"], "$.mode": ["=a", "=b"] };

test.each([
  ["request /x", { "$.more": ["string"], "$.mode": ["=a", "=b", "=c"] }, []],
  ["request /x", { "$.id": ["string"], "$.mode": ["string"] }, []],
  ["request /x", { "$.more": ["object"], "$.more.key": ["string", "required"] }, []],
  ["request /x", { "$.mode": undefined }, ["$.mode is gone"]],
  ["request /x", { "$.mode": ["=a"] }, ["$.mode is no longer =b"]],
  ["request /x", { "$.mode": ["=a", "=b", "required"] }, ["$.mode is now required"]],
  ["request /x", { "$.more": ["string", "required"] }, ["$.more is now required"]],
  ["request /x", { "$.id": ["number", "required"] }, ["$.id is no longer string"]],
  ["response /x", { "$.more": ["string", "required"] }, []],
  ["response /x", { "$.id": ["string"] }, ["$.id is no longer required"]],
])("in %s, the change %j breaks %j", (part, change, breaks) => {
  const now = JSON.parse(JSON.stringify({ ...BEFORE, ...change }));
  expect(breaksBetween({ [part]: BEFORE }, { [part]: now })).toEqual(breaks.map((each) => `${part}: ${each}`));
});
