import { expect, test } from "vitest";
import { buildGraph } from "../../../src/server/plans/task-graph.js";

const task = (label, ...needs) => ({ label, needs });

test("tasks keep their order, except that each comes after what it needs", () => {
  const tasks = [task("d", "b", "c", "b"), task("x"), task("b", "a"), task("c", "a"), task("a"), task("x"), {}];
  expect(buildGraph(tasks)).toEqual({ needs: [[2, 3], [], [4], [4], [], [], []], order: [4, 2, 3, 0, 1, 5, 6] });
});

test.each([
  [[task("a"), task("b", "c")], 1, /^needs names "c", which is no task's label; correct it/],
  [[task("a"), task("b", "A ")], 1, /no task's label; the nearest is "a"\.$/],
  [[task("schema"), task("scheme"), task("api", "shcema")], 2, /; the nearest is "schema"\.$/],
  [[task("schema"), task("api", "apis")], 1, /; correct it/],
  [[task("a"), task("b"), task("c", "a, b")], 2, /; write several as a list, \["a","b"\]\.$/],
  [[task("a"), task("b", "a"), task("a")], 1, /^needs names "a", .* both tasks\.0 and tasks\.2/],
  [[task("x"), task("a", "a")], 1, /^needs names the task itself/],
  [
    [task("x", "b"), task("a", "b"), task("b", "c"), task("c", "a")],
    2,
    /^needs form a cycle \("b" -> "c" -> "a" -> "b"\)/,
  ],
])("a mistake names its task: %#", (tasks, index, reason) => {
  expect(buildGraph(tasks)).toEqual({ index, reason: expect.stringMatching(reason) });
});

test("a long chain is ordered, and a long cycle is named briefly", () => {
  const chain = Array.from({ length: 1000 }, (_, at) => task(`t${at}`, `t${at + 1}`));
  expect(buildGraph([...chain, task("t1000")]).order).toEqual([...Array(1001).keys()].reverse());
  expect(buildGraph([...chain, task("t1000", "t0")]).reason).toMatch(/"t7" -> … -> "t0"\)/);
});
