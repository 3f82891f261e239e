import { once } from "node:events";
import { connect } from "node:net";
import { expect, onTestFinished, test, vi } from "vitest";
import { CpuThrottle } from "../../../src/gateway/runs/cpu-throttle.js";
import { ask, setUp } from "./harness.js";

test.each([
  [true, 5],
  [false, 1],
])("costly requests are spread out only while other runs are open (%s)", async (contended, slowdown) => {
  vi.useFakeTimers();
  vi.spyOn(process, "cpuUsage").mockImplementation(() => ({ user: performance.now() * 1000, system: 0 }));
  let workedMs = 0;
  const clock = performance.now.bind(performance);
  vi.spyOn(performance, "now").mockImplementation(() => clock() + workedMs);
  onTestFinished(() => {
    vi.restoreAllMocks();
    vi.useRealTimers();
  });
  const pacer = new CpuThrottle(() => contended);
  const leaving = new AbortController();
  const work = (signal) => pacer.acquire(signal).then(() => (workedMs += 100));
  const requests = Promise.all(Array.from({ length: 50 }, () => work(new AbortController().signal)));
  const left = expect(work(leaving.signal)).rejects.toThrow();
  leaving.abort();
  await Promise.all([vi.runAllTimersAsync(), requests, left]);
  expect(workedMs).toBe(5000);
  expect(performance.now() / workedMs).toBeCloseTo(slowdown, 0);
});

test("a body in countless pieces is refused, and endless pipelining loses its connection", async () => {
  const run = await (await setUp()).open();
  const dripping = connect(run.socketPath).on("error", () => {});
  const head = `POST /v1/messages HTTP/1.1\r\nhost: x\r\nx-api-key: ${run.token}\r\ntransfer-encoding: chunked\r\n\r\n`;
  dripping.write(head + "1\r\n \r\n".repeat(51_000));
  expect(String(await once(dripping, "data"))).toContain("too many pieces");
  dripping.destroy();

  const flooding = connect(run.socketPath).on("error", () => {});
  flooding.resume().write("GET / HTTP/1.1\r\nhost: x\r\n\r\n".repeat(1000));
  await new Promise((resolve) => flooding.on("close", resolve));
  expect((await run.post(ask())).status).toBe(200);
});
