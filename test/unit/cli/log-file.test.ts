import { closeSync, openSync, readFileSync, writeSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { rotateLogIfFull } from "../../../src/cli/up/log-file.js";
import { testFolder } from "../../support/api-double.js";

test("a full log moves aside under its writers, and only the last earlier file stays", () => {
  const path = join(testFolder(), "agentbox.log");
  rotateLogIfFull(path, 8);
  const writer = openSync(path, "a");
  for (const line of ["one", "two", "three", "four", "five"]) {
    writeSync(writer, `${line}\n`);
    rotateLogIfFull(path, 8);
  }
  closeSync(writer);
  expect([`${path}.1`, path].map((file) => readFileSync(file, "utf8"))).toEqual(["three\nfour\n", "five\n"]);
});
