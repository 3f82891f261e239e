// The real agents on a scripted model that slips on 30% of its turns, with mending and without.
// BENCH_SEED chooses other slips, and BENCH_AGENTS=claude,codex other agents.
import { sumMends } from "../dist/contract/public/reply-mend-counts.js";
import { git } from "../test/support/repos.js";
import { remoteModel, startStack } from "../test/support/stack.js";
import { startUpstream } from "../test/support/upstream.js";
import { answerFor, promptFor, REPOSITORY, slippingModel } from "./lib/slipping-model.js";
import { UsageError } from "./lib/usage-error.js";

export const usage = "TASKS [on|off]";

const AGENTS = process.env.BENCH_AGENTS?.split(",") ?? ["claude", "codex", "pi"];
const SEED = process.env.BENCH_SEED ?? "1";
const SCHEMA = {
  type: "object",
  properties: { result: { type: "number" } },
  required: ["result"],
  additionalProperties: false,
};

/** A task passes if agentbox says so, its own line is on the branch, and its answer is exactly what the model meant. */
function judge({ state, kind, repo, branch, untrusted }, line, asJson) {
  if (state !== "completed") return `failed as ${kind}`;
  if (git(repo, "show", `${branch}:out.txt`).trim() !== `${line} ${line * 74}`) return "completed with wrong work";
  const answer = asJson ? JSON.stringify(untrusted.structured_output) : untrusted.report?.trim();
  return answer === answerFor(line, asJson) ? "passed" : "completed with a wrong answer";
}

async function runTasks(stack, repo, useModel, tasks, mending) {
  const counts = new Map([["passed", 0]]);
  const add = (name, amount = 1) => counts.set(name, (counts.get(name) ?? 0) + amount);
  const count = (slip) => {
    for (const name of ["turns drawn", ...(slip ? ["slips", `slip: ${slip}`] : [])]) add(name);
  };
  let mends = {};
  for (let line = 1; line <= tasks; line++) {
    const [agent, asJson] = [AGENTS[line % AGENTS.length], line % 4 === 0];
    useModel(slippingModel({ seed: SEED, line, asJson, count }));
    const task = { agent, model: mending, repo_path: repo, task: promptFor(line), checks: "sh check.sh", repair: 0 };
    const result = await stack.call("delegate_task", { ...task, ...(asJson && { json_schema: SCHEMA }) });
    const outcome = judge(result, line, asJson);
    console.error(`mending ${mending}, task ${line}, ${agent}: ${outcome} ${JSON.stringify(result.mends ?? {})}`);
    add(outcome);
    add(`tasks of ${agent}`);
    add(`tasks of ${agent} that passed`, outcome === "passed" ? 1 : 0);
    add("requests", result.usage.requests);
    mends = sumMends(mends, result.mends) ?? {};
  }
  for (const [kind, amount] of Object.entries(mends)) add(`mended: ${kind}`, amount);
  return [...counts].sort().map(([name, value]) => {
    const atLeast = mending === "on" && name === "passed" ? Math.ceil((95 * tasks) / 100) : undefined;
    return { name: `${mending}: ${name}`, value, unit: "", atLeast };
  });
}

export default async function run([given, only]) {
  const tasks = Number(given);
  if (!Number.isInteger(tasks) || tasks < 1 || tasks > 100 || ![undefined, "on", "off"].includes(only))
    throw new UsageError(`Run it as: npm run bench -- slips ${usage}, with 1 to 100 tasks.`);
  let model: ReturnType<typeof slippingModel>;
  const useModel = (next) => {
    model = next;
    upstream.requests.length = 0;
  };
  const upstream = await startUpstream({ handler: ({ body }) => model(body) });
  try {
    const chat = (mend) => remoteModel(upstream, { backend: "openai", endpoint: `${upstream.url}/v1`, mend });
    await using stack = await startStack({ config: { models: { on: chat(true), off: chat(false) } } });
    const repo = stack.repo(REPOSITORY);
    const figures = [];
    for (const mending of only ? [only] : ["on", "off"])
      figures.push(...(await runTasks(stack, repo, useModel, tasks, mending)));
    return figures;
  } finally {
    await upstream.close();
  }
}
