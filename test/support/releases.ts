import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { unpackFiles, withRoot } from "./stored-files.js";

const FIXTURES = join(import.meta.dirname, "../fixtures/releases");

/** The commits that scripts/freeze-release.ts has recorded. */
export const RELEASES = readdirSync(FIXTURES);

export const readFixture = (release, name) => readFileSync(join(FIXTURES, release, name), "utf8");

function readLines(release, name) {
  const lines = readFixture(release, name).trimEnd().split("\n");
  return lines.map((line) => JSON.parse(line));
}

/** Puts a release's `data` and `repos` into `dir`, and gives what that release said of them. */
export function unpackRelease(release, dir) {
  unpackFiles(Object.fromEntries(readLines(release, "files.jsonl")), dir);
  const [about, ...calls] = withRoot(readLines(release, "answers.jsonl"), dir);
  return { ...about, calls };
}
