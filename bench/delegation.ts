// A 10-file edit from the call to the delivered branch, by agentbox and by the usual design, in turns.
// BENCH_FILES=200,5000 chooses among the sizes.
import { execFileSync } from "node:child_process";
import { randomBytes } from "node:crypto";
import { join } from "node:path";
import { requiredImageTags } from "../dist/launcher/executors/docker/images/built-in-images.js";
import { leftovers } from "../test/support/leftovers.js";
import { git } from "../test/support/repos.js";
import { startStack, until } from "../test/support/stack.js";
import { fillRepo, pathOf } from "./lib/generated-repo.js";
import { percentile } from "./lib/measure.js";
import { delegateAsUsual } from "./lib/usual-design.js";

/** `warm` and `cold` are how many times faster agentbox has to be. */
const SIZES = [
  { files: 200, rounds: 9, warm: 1.3, cold: 1 },
  { files: 5000, rounds: 7, warm: 2, cold: 1 },
  { files: 50_000, rounds: 3, warm: 6, cold: 1 },
];
const AT_MOST_APART_S = 2;

function chosenSizes() {
  const asked = process.env.BENCH_FILES?.split(",") ?? SIZES.map(({ files }) => files);
  return asked.map((count) => {
    const size = SIZES.find(({ files }) => files === Number(count));
    if (size) return size;
    throw new Error(`BENCH_FILES has ${JSON.stringify(count)}; choose from ${SIZES.map(({ files }) => files)}.`);
  });
}

/** Times a delegation, which gives its branch, and then lets the background work end. */
async function seconds(stack, repo, delegate) {
  // So that none waits for the disk to take what the one before it wrote.
  execFileSync("sync", ["--file-system", stack.dir]);
  const startedAt = performance.now();
  const branch = await delegate();
  const elapsed = (performance.now() - startedAt) / 1000;
  const changed = git(repo, "diff", "--name-only", "HEAD", branch).trim().split("\n");
  if (changed.length !== 10) throw new Error(`${branch} does not have the edit.`);
  await until(async () => (await leftovers(stack).catch(() => [""])).length === 0, "the background reset");
  return elapsed;
}

async function measure(stack, { files, rounds }) {
  const repo = stack.repo();
  await fillRepo(repo, files);
  const paths = Array.from({ length: 10 }, (_, n) => pathOf((n * files) / 10));
  const edit = () => `echo ${randomBytes(6).toString("hex")} | tee -a ${paths.join(" ")}`;
  const ours = async () => {
    const { state, error, branch } = await stack.shell(repo, edit());
    if (state !== "completed") throw new Error(error);
    return branch;
  };
  const usual = async () => {
    const id = randomBytes(4).toString("hex");
    const task = { dir: join(stack.dir, "usual", id), repo, script: edit(), branch: `agent/${id}` };
    await delegateAsUsual({ ...task, images: requiredImageTags(), labels: { "agentbox.instance": stack.dataDir } });
    return task.branch;
  };
  const times = { usual: [], cold: [], warm: [] };
  for (let round = 0; round < rounds; round++) {
    // Nothing is cached for a branch that is new.
    git(repo, "switch", "--quiet", "--create", `round-${round}`);
    times.usual.push(await seconds(stack, repo, usual));
    times.cold.push(await seconds(stack, repo, ours));
    times.warm.push(await seconds(stack, repo, ours));
  }
  return Object.fromEntries(Object.entries(times).map(([name, values]) => [name, percentile(values, 0.5)]));
}

export default async function run() {
  const sizes = chosenSizes();
  await using stack = await startStack();
  // So that no figure has the processes' first task in it.
  await stack.shell(stack.repo(), "touch edited");
  const figures = [];
  const warm = new Map();
  for (const size of sizes) {
    const median = await measure(stack, size);
    warm.set(size.files, median.warm);
    figures.push({ name: `${size.files} files: the usual design`, value: 1000 * median.usual, unit: "ms" });
    for (const kind of ["warm", "cold"]) {
      const name = `${size.files} files: ${kind}`;
      figures.push(
        { name, value: 1000 * median[kind], unit: "ms" },
        { name: `${name}, times faster`, value: median.usual / median[kind], unit: "x", atLeast: size[kind] },
      );
    }
  }
  if (!warm.has(200) || !warm.has(50_000)) return figures;
  const apart = warm.get(50_000) - warm.get(200);
  return [...figures, { name: "warm: 50000 files less 200", value: apart, unit: "s", atMost: AT_MOST_APART_S }];
}
