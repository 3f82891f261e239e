import { expect, test, vi } from "vitest";
import { decide } from "../../../src/server/scheduler/decide.js";
import { Scheduler } from "../../../src/server/scheduler/scheduler.js";

const claim = (run, pool, arrivedAt) => ({ run, pool, arrivedAt });

test("a full model holds up no other, and its queue goes by arrival", () => {
  const waiting = [claim("late", "a", 3), claim("early", "a", 2), claim("other", "b", 4)];
  const { granted, reasons } = decide(waiting, [claim("busy", "a", 1)], () => 1);
  expect(granted).toEqual(["other"]);
  expect(reasons.get("early")).toContain("number 1 in line");
  expect(reasons.get("late")).toContain("number 2 in line");
});

test("a waiter that leaves takes no slot, and a released slot goes to the next", async () => {
  const scheduler = new Scheduler(() => 1);
  const leaving = new AbortController();
  scheduler.restore(claim("first", "a", 1));
  const second = scheduler.acquire(claim("second", "a", 2), leaving.signal, vi.fn());
  const third = scheduler.acquire(claim("third", "a", 3), new AbortController().signal, vi.fn());
  expect(scheduler.load("a")).toEqual({ used: 1, queued: 2 });
  leaving.abort();
  await expect(second).rejects.toThrow();
  scheduler.release("first");
  await third;
  scheduler.release("third");
  expect(scheduler.load("a")).toEqual({ used: 0, queued: 0 });
});
