import { setTimeout as sleep } from "node:timers/promises";
import { expect, test } from "vitest";
import { runDirOf } from "../../../src/helper/workspace/run-dir.js";
import { hasSettled } from "../../../src/helper/workspace/settle.js";
import { taskOn } from "../../support/pipeline.js";
import { sh } from "../../support/repos.js";

const FILES = Object.fromEntries(Array.from({ length: 1000 }, (_, n) => [`${n}`, "a\n"]));
const SAME_SIZE_EDIT = "cp -p 999 ../was; echo z > 999; touch -r ../was 999";
const nextSecond = () => sleep(1020 - (Date.now() % 1000));

test("after a large checkout, an edit that keeps a file's size and time is collected, however soon it comes", async () => {
  const task = await taskOn(FILES);
  for (const pause of [() => {}, nextSecond]) {
    await nextSecond();
    await task.checkout();
    await pause();
    sh(task.workspace, SAME_SIZE_EDIT);
    expect((await task.collect()).diff_stat).toMatch(/^ 999 \| 2 \+-\n 1 file changed/);
  }
});

test("files are not read again unless one was touched in the rest of the index's second", async () => {
  const task = await taskOn(FILES);
  const run = runDirOf(task.runDir);
  await nextSecond();
  sh(task.workspace, "touch ../index; sleep 1.02; touch 1");
  expect(await hasSettled(run)).toBe(true);
  sh(task.workspace, 'touch -d "$(stat -c %z 1)" ../index');
  expect(await hasSettled(run)).toBe(false);
});
