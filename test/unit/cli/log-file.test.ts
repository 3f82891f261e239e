import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { rotateDaemonLogIfFull } from "../../../src/cli/up/daemon-log-file.js";
import { testFolder } from "../../support/api-double.js";

test("a full log moves aside under its writers, and only the last earlier file stays", () => {
  const path = join(testFolder(), "agentbox.log");
  rotateDaemonLogIfFull(path, 8);
  const writer = openSync(path, "a");
  for (const line of ["one", "two", "three", "four", "five"]) {
    writeSync(writer, `${line}\n`);
    rotateDaemonLogIfFull(path, 8);
  }
  closeSync(writer);
  expect([`${path}.1`, path].map((file) => readFileSync(file, "utf8"))).toEqual(["three\nfour\n", "five\n"]);
});
