// The time from an invocation's end, its `completed_at`, until a waiting caller has the whole result.
import { startStack } from "../test/support/stack.js";
import { percentile } from "./lib/measure.js";

const TASKS = 10;
const AT_MOST_MS = 100;

async function delaysMs(stack, repo, waiters) {
  const { handle } = await stack.shell(repo, "seq 1000 > numbers; echo Done.", { wait: "0" });
  const wait = async () => {
    const { state, error, completed_at } = await stack.call("dispatch_wait", { handle });
    if (state !== "completed") throw new Error(error);
    return Date.now() - Date.parse(completed_at);
  };
  return Promise.all(Array.from({ length: waiters }, wait));
}

export default async function run() {
  const stack = await startStack();
  try {
    const repo = stack.repo();
    const figures = [];
    for (const [label, waiters] of Object.entries({ "one waiter": 1, "ten waiters": 10 })) {
      const delays = [];
      for (let n = 0; n < TASKS; n++) delays.push(...(await delaysMs(stack, repo, waiters)));
      figures.push(
        { name: `${label}: median`, value: percentile(delays, 0.5), unit: "ms" },
        { name: `${label}: worst`, value: percentile(delays, 1), unit: "ms", atMost: AT_MOST_MS },
      );
    }
    return figures;
  } finally {
    await stack.close();
  }
}
