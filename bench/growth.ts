// What ten times the prompt, the diff and the event stream cost, from the call until all of it has been read back.
import { remoteModel, SERVICES, startStack } from "../test/support/stack.js";
import { startUpstream } from "../test/support/upstream.js";
import { printEvents } from "./lib/events.js";
import { cpuTimeMs, watchMemory } from "./lib/measure.js";
import { memoryFigures } from "./lib/memory-figures.js";

const MIB = 2 ** 20;
const FACTOR = 10;

/** Each gives a task of `times` the usual size, and the command whose output shows that all of it was handled. */
const CASES = {
  prompt: (times) => ({
    agent: "shell",
    task: `wc -l > lines <<END\n${`${"a word ".repeat(14)}.\n`.repeat(times * 10_000)}END\n`,
    readBack: ["diff", (printed) => printed.includes(`+${times * 10_000}\n`)],
  }),
  diff: (times) => ({
    agent: "shell",
    task: `seq -f "line %09.0f of the generated change" ${times * 200 * 160} | split -l 160 -a 4`,
    readBack: ["diff", (printed) => printed.match(/^diff --git/gm)?.length === times * 200],
  }),
  "event stream": (times) => ({
    agent: "claude",
    task: printEvents(1000, times * 2 * MIB),
    readBack: ["watch", (printed) => printed.split("\n").length > times * 2000],
  }),
};

async function measure(stack, repo_path, { readBack: [command, isWhole], ...request }) {
  const pids = SERVICES.map((name) => stack.pid(name));
  const cpuMs = () => pids.reduce((sum, pid) => sum + cpuTimeMs(pid), 0);
  const [rises, cpuBefore, since] = [pids.map(watchMemory), cpuMs(), performance.now()];
  const { handle, state, error } = await stack.call("delegate_task", { ...request, model: "model", repo_path });
  if (state !== "completed") throw new Error(`The task is ${state}. ${error}`);
  await stack.call("explain_task", { handle });
  const { stdout, stderr } = await stack.cli([command, handle]);
  if (!isWhole(stdout)) throw new Error(`${command} printed only ${stdout.length} characters. ${stderr}`);
  const mib = rises.reduce((sum, rise) => sum + rise(), 0);
  return { ms: performance.now() - since, cpuMs: cpuMs() - cpuBefore, mib };
}

export default async function run() {
  let next = CASES.diff(1);
  const upstream = await startUpstream({
    turns: [() => ({ tool_calls: [{ name: "Bash", input: { command: next.task } }] }), { text: "Done." }],
  });
  const stack = await startStack({ config: { models: { model: remoteModel(upstream) } } });
  try {
    const repo = stack.repo();
    await measure(stack, repo, next);
    const figures = [];
    for (const [label, taskOf] of Object.entries(CASES)) {
      const at = (times) => {
        next = taskOf(times);
        return measure(stack, repo, next);
      };
      const [usual, tenfold] = [await at(1), await at(FACTOR)];
      figures.push(
        { name: `${label}: time`, value: tenfold.ms / usual.ms, unit: "x", atMost: FACTOR },
        { name: `${label}: CPU time`, value: tenfold.cpuMs / usual.cpuMs, unit: "x", atMost: FACTOR },
        ...memoryFigures(label, usual.mib, tenfold.mib),
      );
    }
    return figures;
  } finally {
    await Promise.all([stack.close(), upstream.close()]);
  }
}
