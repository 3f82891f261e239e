import fc from "fast-check";
import { expect, test } from "vitest";
import { findCheapestModelOrder } from "../../../src/server/evaluations/cheapest-model-order.js";
import { comparePairs, scorePair } from "../../../src/server/evaluations/score-pairs.js";
import { signTest, wilsonInterval } from "../../../src/server/evaluations/statistics.js";

// The reference values are from statsmodels 0.15 (proportion_confint) and SciPy 1.17 (binomtest).
test.each([
  [0, 10, 0, 0.2775327999],
  [10, 10, 0.7224672001, 1],
  [7, 10, 0.3967781475, 0.8922087326],
  [1, 1, 0.2065493144, 1],
  [81, 263, 0.2552885199, 0.366209577],
  [1, 29, 0.0061132143, 0.1717552188],
  [500, 1000, 0.4690696004, 0.5309303996],
])("%d of %d has the interval %d to %d", (solved, tasks, low, high) => {
  expect(wilsonInterval(solved / tasks, tasks)).toEqual([expect.closeTo(low, 9), expect.closeTo(high, 9)]);
});

test.each([
  [0, 0, 1],
  [5, 0, 0.0625],
  [6, 0, 0.03125],
  [8, 1, 0.0390625],
  [3, 3, 1],
  [2, 10, 0.03857421875],
  [530, 470, 0.0620231951],
  [1000, 0, 1.866527237e-301],
])("%d wins and %d losses have the p-value %d", (wins, losses, p) => {
  expect(signTest(wins, losses) / p).toBeCloseTo(1, 8);
});

const TRIES = {
  "+": { solved: true, escalates: false },
  "-": { solved: false, escalates: true, kind: "checks_failed" },
  t: { solved: false, escalates: false, kind: "timeout" },
  x: { escalates: true, kind: "server" },
};

/** A word for each task, with a character for each try. `?` has not ended. */
function pair(model, cost_usd, tasks, { agent = "claude", tokens = 100, minutes = 1 } = {}) {
  const byTask = tasks
    .split(" ")
    .map((word) => [...word].map((mark) => TRIES[mark] && { ...TRIES[mark], spent: { cost_usd, tokens, minutes } }));
  return { agent, model, byTask };
}

test("a score counts each task once, charges failed tries to the solved ones, and leaves out what is not the pair's fault", () => {
  expect(scorePair(pair("m", 0.5, "++ +- +x t- x?"))).toEqual({
    ...{ agent: "claude", model: "m", tasks: 4, tries: 7, solved: 4, solved_rate: 0.625, solved_in_any_try: 3 },
    interval: [expect.closeTo(0.2194265201, 9), expect.closeTo(0.9081007708, 9)],
    spent: { cost_usd: 3.5, tokens: 700, minutes: 7 },
    per_solved: { cost_usd: 0.875, tokens: 175, minutes: 1.75 },
    ...{ failures: { checks_failed: 2, timeout: 1 }, not_counted: { server: 2 }, missing: 1 },
  });
  expect(scorePair(pair("m", undefined, "+")).per_solved).toEqual({ tokens: 100, minutes: 1 });
  expect(scorePair(pair("m", 1, "? x"))).toMatchObject({ tasks: 0, solved_rate: undefined, interval: undefined });
});

test("two pairs differ only with six more wins than none, on tasks that both tried", () => {
  const never = pair("b", 1, "- - - - - - -");
  expect(comparePairs(pair("a", 1, "+ + + + + - x"), never)).toMatchObject({ wins: 5, losses: 0, differs: false });
  expect(comparePairs(pair("a", 1, "+ + + + + +- ?"), never)).toMatchObject({ wins: 6, losses: 0, differs: true });
});

test.each([
  // 0.1 + 1 * 2/4, against 1 for the large one alone.
  ["a cheap model first pays", [pair("large", 1, "+ + + +"), pair("small", 0.1, "+ + - -")], "small large", 1, 0.6],
  // 0.8 + 1 * 3/4 is more than 1.
  [
    "one that is not cheap enough does not",
    [pair("small", 0.8, "+ - - -"), pair("large", 1, "+ + + +")],
    "large",
    1,
    1,
  ],
  // 1 + 0.8 * 2/4, against 0.8 + 1 * 3/4.
  [
    "a weak one that alone solves a task comes last",
    [pair("a", 0.8, "+ - - -"), pair("b", 1, "- + + -")],
    "b a",
    0.75,
    1.4,
  ],
  // 0.1 + 10 * 2/4 is 5.1, and 0.1 + 1 * 2/4 + 10 * 1/4 is 3.1.
  [
    "a middle one pays",
    [pair("l", 10, "+ + + +"), pair("s", 0.1, "+ + - -"), pair("m", 1, "+ + + -")],
    "s m l",
    1,
    3.1,
  ],
  ["a free one that solves nothing is left out", [pair("s", 0, "- -"), pair("l", 1, "+ -")], "l", 0.5, 1],
  ["a timeout does not escalate", [pair("s", 0.1, "+ + + t"), pair("l", 1, "+ + + +")], "l", 1, 1],
  // Half of the first task and all of the second go on.
  ["several tries are shares", [pair("s", 0.1, "+- --"), pair("l", 1, "++ +-")], "s l", 0.75, 0.85],
  ["agents do not mix", [pair("a", 1, "+ - -"), pair("b", 2, "- + +", { agent: "pi" })], "b", 2 / 3, 2],
  ["of free ones, the quicker is first", [pair("a", 0, "+ +", { minutes: 9 }), pair("b", 0, "+ -")], "b a", 1, 0],
])("the ladder: %s", (_, pairs, models, solved, cost) => {
  const { model, escalate, solved_rate, per_task } = findCheapestModelOrder(pairs);
  expect([[model, ...escalate].join(" "), solved_rate, per_task.cost_usd]).toEqual([
    models,
    expect.closeTo(solved, 9),
    expect.closeTo(cost, 9),
  ]);
});

test("the ladder goes by tokens if a price is missing, and there is none if nothing was solved", () => {
  const pairs = [pair("a", undefined, "+ +", { tokens: 900 }), pair("b", 5, "+ +")];
  expect(findCheapestModelOrder(pairs)).toMatchObject({ model: "b", escalate: [], cheapest_in: "tokens" });
  expect(findCheapestModelOrder([pair("a", 1, "- t")])).toBeUndefined();
});

function* listLadders(pairs) {
  for (const first of pairs) {
    yield [first];
    for (const rest of listLadders(pairs.filter((each) => each !== first))) yield [first, ...rest];
  }
}

/** Follows every combination of tries, as a task would go through the models. */
function play([first, ...rest], task) {
  const ends = (first?.byTask[task] ?? []).map(({ solved, escalates, spent }) => {
    const [laterSolved, laterCost] = escalates ? play(rest, task) : [0, 0];
    return [Number(solved) + laterSolved, spent.cost_usd + laterCost];
  });
  return [0, 1].map((at) => ends.reduce((sum, end) => sum + end[at] / ends.length, 0));
}

test("no order of any set of models solves more than the ladder, or as much for less", () => {
  const word = fc
    .array(fc.constantFrom("+", "-", "-", "t"), { minLength: 1, maxLength: 2 })
    .map((marks) => marks.join(""));
  const model = fc.tuple(fc.nat(20), fc.array(word, { minLength: 4, maxLength: 4 }));
  const property = fc.property(fc.array(model, { minLength: 1, maxLength: 4 }), (models) => {
    const pairs = models.map(([cost, words], n) => pair(`m${n}`, cost, words.join(" ")));
    const playAll = (ladder) =>
      [0, 1].map((at) => [0, 1, 2, 3].reduce((sum, task) => sum + play(ladder, task)[at] / 4, 0));
    const [best] = [...listLadders(pairs)].map(playAll).sort((a, b) => b[0] - a[0] || a[1] - b[1]);
    const found = findCheapestModelOrder(pairs);
    expect(found === undefined).toBe(best[0] === 0);
    if (!found) return;
    const chosen = [found.model, ...found.escalate].map((name) => pairs.find(({ model }) => model === name));
    expect([playAll(chosen), [found.solved_rate, found.per_task.cost_usd]]).toEqual([best, best]);
  });
  fc.assert(property, { seed: 7, numRuns: 60 });
});
