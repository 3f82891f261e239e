import fc from "fast-check";
import { expect, test } from "vitest";
import { compareByFairShare, FairShareTracker } from "../../../src/server/scheduler/fair-share.js";
import { FairShareQueue } from "../../../src/server/scheduler/fair-share-queue.js";
import { gpuHost, remote } from "../../support/gpu-host.js";
import { MINUTE } from "../../support/virtual-clock.js";

const SHARES = { ann: 1, bob: 2, cy: 0.5 };

/** The rule as it is stated, by sorting everything. */
function sortedWhole(claims, shares) {
  const earlier = { ann: 0, bob: 0, cy: 0 };
  const ranked = claims
    .toSorted((a, b) => a.arrivedAt - b.arrivedAt)
    .map((claim) => {
      const usage = shares.usage(claim.user);
      return { claim, usage: { ...usage, held: usage.held + earlier[claim.user]++ } };
    });
  return ranked.sort((a, b) => compareByFairShare(a.usage, b.usage)).map(({ claim }) => claim);
}

test("the order and each claim's place are those of sorting the whole line", () => {
  const user = fc.constantFrom(...Object.keys(SHARES));
  const arrivals = fc.array(fc.record({ user, arrivedAt: fc.nat(8), leaves: fc.boolean() }), { size: "medium" });
  const property = fc.property(fc.array(user), arrivals, (holders, given) => {
    const shares = new FairShareTracker((name) => SHARES[name]);
    for (const holder of holders) shares.take(holder);
    const turns = new FairShareQueue(shares);
    const claims = given.map((claim, at) => ({ ...claim, run: `run-${at}` }));
    for (const claim of claims) turns.add(claim);
    for (const claim of claims) if (claim.leaves) turns.remove(claim);

    const staying = claims.filter(({ leaves }) => !leaves);
    const expected = sortedWhole(staying, shares);
    expect(turns.first(claims.length)).toEqual(expected);
    expect(expected.map((claim) => turns.placeOf(claim))).toEqual(expected.map((_, at) => at + 1));
  });
  fc.assert(property, { seed: 7 });
});

test("a move of a long line is told only near its head, and every place can still be read", async () => {
  const host = gpuHost({ models: { a: remote({ max_agents: 1 }) } });
  const [, ...waiting] = Array.from({ length: 101 }, () => host.task("a", MINUTE));
  await host.clock.run(1);
  const last = waiting.at(-1);
  expect(last.reason).toContain("number 100 in line");
  waiting[0].cancel();
  await host.clock.run(1);
  expect(waiting[20].reason).toContain("number 20 in line");
  expect(last.reason).toContain("number 100 in line");
  expect(host.scheduler.waitReason(last.run)).toBe("Waiting for a slot of a (all 1 in use); number 99 in line.");
  expect(host.scheduler.waitReason(waiting[0].run)).toBeUndefined();
});
