import { appendFileSync, readFileSync, statSync } from "node:fs";
import { expect, test } from "vitest";
import { ask, setUp } from "./harness.js";
import { BODIES, PATHS } from "./openai.js";

test("an agent that loops on refusals stops reaching the upstream, and its records stop growing", async () => {
  const handler = ({ body }) => (body.system ? {} : { error: { status: 400, message: "Unsupported." } });
  const { open, upstream, restart } = await setUp({ handler });
  const run = await open();
  const repeat = async (times, send = () => run.post(ask())) => {
    for (let done = 0; done < times; done += 10) await Promise.all(Array.from({ length: 10 }, send));
  };
  await repeat(10);
  // Copies of those records stand for 980 more refusals.
  const refused = readFileSync(run.journal, "utf8").replace(/^.*\n/, "");
  appendFileSync(run.journal, refused.repeat(98));
  await repeat(10, () => run.post(ask({ system: "paid for, which makes room for one more" })));
  await restart();
  await repeat(20);
  expect(upstream.requests).toHaveLength(40);

  await repeat(1010);
  const size = statSync(run.journal).size;
  const lines = run.lines().length;
  await run.post(BODIES.chat, { path: PATHS.chat });
  const refusal = await run.post(ask());
  expect(refusal).toMatchObject({ headers: { "x-should-retry": "false" }, text: expect.stringContaining("too many") });
  expect((await run.meter()).problem).toMatchObject({ kind: "server", detail: "Unsupported." });
  expect([upstream.requests.length, statSync(run.journal).size, run.lines().length]).toEqual([40, size, lines]);
  expect((await (await open()).post(ask({ system: "another task" }))).status).toBe(200);
});
