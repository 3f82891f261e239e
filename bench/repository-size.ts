// A 10-file edit in a small and in a large repository, from the call to the delivered branch.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { leftovers } from "../test/support/leftovers.js";
import { git } from "../test/support/repos.js";
import { startStack, until } from "../test/support/stack.js";
import { percentile } from "./lib/measure.js";

const SIZES = [200, 50_000];
const FILE_BYTES = 6000;
const WARM_TASKS = 3;
const AT_MOST_APART_S = 2;

const pathOf = (n) => `src/${Math.floor(n / 2500)}/${Math.floor(n / 50)}/${n}.txt`;

function generate(stack, count) {
  const repo = stack.repo();
  const files = Array.from(
    { length: count },
    (_, n) =>
      `M 644 inline ${pathOf(n)}\ndata ${FILE_BYTES}\n${randomBytes(FILE_BYTES / 20)
        .toString("hex")
        .repeat(10)}\n`,
  );
  const head = "commit refs/heads/main\ncommitter T <t@example.com> 1700000000 +0000\ndata 0\nfrom refs/heads/main^0\n";
  execFileSync("git", ["fast-import", "--quiet"], { cwd: repo, input: head + files.join("") });
  git(repo, "reset", "--quiet", "--hard");
  return repo;
}

async function editSeconds(stack, repo, count) {
  const paths = Array.from({ length: 10 }, (_, n) => pathOf((n * count) / 10));
  const startedAt = performance.now();
  const { state, error, changes } = await stack.shell(repo, `echo edit | tee -a ${paths.join(" ")}`);
  const seconds = (performance.now() - startedAt) / 1000;
  if (state !== "completed" || changes.files !== 10) throw new Error(error ?? "The edit was not delivered.");
  await until(async () => (await leftovers(stack).catch(() => [""])).length === 0, "the background reset");
  return seconds;
}

async function measure(stack) {
  const repos = SIZES.map((count) => ({ count, path: generate(stack, count), times: [] }));
  for (let round = 0; round <= WARM_TASKS; round++) {
    for (const { count, path, times } of repos) times.push(await editSeconds(stack, path, count));
  }
  const warm = repos.map(({ times }) => percentile(times.slice(1), 0.5));
  return [
    ...repos.flatMap(({ count, times }, n) => [
      { name: `${count} files: first task`, value: times[0], unit: "s" },
      { name: `${count} files: later task`, value: warm[n], unit: "s" },
    ]),
    { name: "later tasks: difference", value: warm[1] - warm[0], unit: "s", atMost: AT_MOST_APART_S },
  ];
}

export default async function run() {
  const stack = await startStack();
  return measure(stack).finally(() => stack.close());
}
