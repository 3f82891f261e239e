import { expect, test } from "vitest";
import { MonitorPollTimer } from "../../../src/server/lifecycle/monitor-poll-timer.js";

test("a hundred monitors keep their pace, the rest wait longer, and those that have stopped do not count", async () => {
  const pace = new MonitorPollTimer(20);
  const crowd = new AbortController();
  const signal = () => AbortSignal.any([crowd.signal]);
  const looks = Array.from({ length: 1000 }, () => pace.nextLook(signal()));
  expect(await Promise.all(looks.slice(0, 100))).not.toContain(false);
  crowd.abort();
  expect((await Promise.all(looks)).at(-1)).toBe(false);

  const alone = pace.nextLook(new AbortController().signal);
  const slower = new MonitorPollTimer(40).nextLook(new AbortController().signal).then(() => "slower");
  expect(await Promise.race([alone, slower])).toBe(true);
});
