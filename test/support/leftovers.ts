import { readdirSync } from "node:fs";
import { join } from "node:path";
import { until } from "./stack.js";

/** All that a stack still holds for its tasks. Once they have ended and are tidied, that is nothing. */
export async function leftovers(stack) {
  const list = (...path) => readdirSync(join(stack.dataDir, ...path));
  const users = list("launcher").includes("conversations") ? list("launcher/conversations") : [];
  const conversations = users.flatMap((user) =>
    list("launcher/conversations", user).map((handle) => join("launcher/conversations", user, handle)),
  );
  const { models } = await stack.call("list_models");
  return [
    ...(await stack.containers()).map(({ Names }) => `container ${Names[0]}`),
    ...list("sockets").map((run) => `socket ${run}`),
    // The day's totals for the daily caps belong to no task.
    ...list("gateway").flatMap((file) => (/^(?!day-).*\.jsonl$/.test(file) ? [`journal ${file}`] : [])),
    ...conversations.flatMap((dir) => (list(dir).includes("runs") ? list(dir, "runs") : [])).map((run) => `run ${run}`),
    ...Object.entries(models).flatMap(([name, { slots, queue }]) => (slots.used + queue > 0 ? [`slot ${name}`] : [])),
  ];
}

/** Gives what is left once tidying has had its time. */
export async function lastingLeftovers(stack) {
  // A folder can go away between two listings.
  const isClean = () =>
    leftovers(stack)
      .then((found) => found.length === 0)
      .catch(() => false);
  await until(isClean).catch(() => {});
  return leftovers(stack);
}
