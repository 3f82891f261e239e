// `agentbox stats` and `agentbox log` over 1,000,000 lines, from the files and through the server.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync } from "node:fs";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { setTimeout as sleep } from "node:timers/promises";
import { jsonl, runOf, taskLine, usageOf } from "../test/support/log-lines.js";
import { startStack } from "../test/support/stack.js";
import { percentile, watchMemory } from "./lib/measure.js";

const LINES = 1_000_000;
/** About 64 MiB. */
const LINES_PER_FILE = 40_000;
const BATCH = 1000;
const YEAR_MS = 365 * 86_400_000;
/** Makes a process tell its own peak memory and CPU time as it ends. */
const REPORT = "data:text/javascript,process.on('exit',()=>console.error(JSON.stringify(process.resourceUsage())))";

/** A year of tasks on five models, of which every tenth is escalated. Returns their tokens. */
function writeLog(logsDir) {
  let tokens = 0;
  const run = (n, fields) => {
    const usage = usageOf(n % 90_001, (n % 90_001) / 1e6);
    tokens += usage.total_tokens;
    return runOf({ model: `model-${n % 5}`, usage, ...fields });
  };
  const line = (n) =>
    taskLine({
      ts: new Date(Date.UTC(2025, 0) + (n / LINES) * YEAR_MS).toISOString(),
      user: `user-${n % 20}`,
      handle: `tidy-moose-${n.toString(16)}`,
      wait: ((n * 7919) % 600_000) / 1000,
      run: ((n * 104_729) % 1_800_000) / 1000,
      runs:
        n % 10
          ? [run(n, { chosen: true })]
          : [run(n, { kind: "checks_failed" }), run(n + 1, { round: 2, chosen: true })],
    });
  for (let first = 0; first < LINES; first += BATCH) {
    const name = `delegations-${String(Math.floor(first / LINES_PER_FILE) + 1).padStart(6, "0")}.jsonl`;
    appendFileSync(join(logsDir, name), jsonl(Array.from({ length: BATCH }, (_, n) => line(first + n))));
  }
  return tokens;
}

async function measure(stack, args, { tokens = undefined, seconds = undefined }) {
  const began = performance.now();
  const child = spawn(process.execPath, ["--import", REPORT, stack.command.at(-1), ...args], {
    env: stack.env,
    stdio: ["ignore", tokens ? "pipe" : "ignore", "pipe"],
  });
  const [stdout, stderr, [code]] = await Promise.all([
    tokens && text(child.stdout),
    text(child.stderr),
    once(child, "exit"),
  ]);
  const name = args.join(" ");
  if (code !== 0 || (tokens && JSON.parse(stdout).total.usage.total_tokens !== tokens))
    throw new Error(`${name}: ${stderr}`);
  const { maxRSS, userCPUTime, systemCPUTime } = JSON.parse(stderr);
  return [
    { name: `${name}: time`, value: (performance.now() - began) / 1000, unit: "s", atMost: seconds },
    { name: `${name}: CPU time`, value: (userCPUTime + systemCPUTime) / 1e6, unit: "s" },
    { name: `${name}: peak memory`, value: maxRSS / 1024, unit: "MiB", atMost: 200 },
  ];
}

async function throughServer(stack, tokens) {
  const rise = watchMemory(stack.pid("server"));
  const began = performance.now();
  const delays = [];
  let done = false;
  const summing = stack.call("get_stats").finally(() => {
    done = true;
  });
  for (; !done; await sleep(50)) {
    const asked = performance.now();
    await stack.call("list_delegations");
    delays.push(performance.now() - asked);
  }
  if ((await summing).total.usage.total_tokens !== tokens) throw new Error("get_stats gave another sum.");
  return [
    { name: "get_stats: time", value: (performance.now() - began) / 1000, unit: "s" },
    { name: "get_stats: rise of the server's memory", value: rise(), unit: "MiB", atMost: 64 },
    { name: "get_stats: other calls meanwhile, p95", value: percentile(delays, 0.95), unit: "ms", atMost: 100 },
  ];
}

export default async function run() {
  const stack = await startStack();
  try {
    const tokens = writeLog(join(stack.dataDir, "logs"));
    return [
      ...(await measure(stack, ["stats", "--json"], { tokens })),
      ...(await measure(stack, ["stats", "--json", "--by", "day"], { tokens })),
      ...(await measure(stack, ["log", "--user", "user-1"], {})),
      ...(await measure(stack, ["log", "--last", "20"], { seconds: 1 })),
      ...(await throughServer(stack, tokens)),
    ];
  } finally {
    await stack.close();
  }
}
