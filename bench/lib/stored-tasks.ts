import { randomBytes, randomUUID } from "node:crypto";
import { appendFileSync, mkdirSync } from "node:fs";
import { dirname, join } from "node:path";
import { dataDirLayout } from "../../dist/config/data-dir-layout.js";
import { Store } from "../../dist/server/store/store.js";

export const STORED = 100_000;
/** Within the default retention, so that none is removed. */
const SPREAD_MS = 25 * 86_400_000;
/** About 64 MiB, at which the log is rotated. */
const LINES_PER_FILE = 40_000;

/**
 * Stores copies of a real task under new names, each with its folders and its log line. The services must be stopped.
 * `commitOf(n, handle)` may give a copy another commit.
 */
export function storeCopies(stack, { invocation_id, commit }, commitOf = (_n, _handle) => commit) {
  const layout = dataDirLayout(stack.dataDir);
  const store = new Store(join(layout.privateDir("server"), "state.db"));
  const invocation = store.invocations.get(invocation_id);
  const runs = store.runsOf(invocation_id);
  const records = JSON.stringify([store.conversations.get(invocation.handle), invocation, runs, stack.logLines()[0]]);
  store.transaction(() => {
    for (let n = 1; n < STORED; n++) {
      const [id, handle] = [randomUUID(), `stored-task-${n}`];
      const names = [
        [invocation.id, id],
        [invocation.handle, handle],
        [commit, commitOf(n, handle)],
        ...runs.map((run) => [run.id, randomBytes(6).toString("hex")]),
      ];
      const renamed = names.reduce((text, [from, to]) => text.replaceAll(from, to), records);
      const [conversation, copy, runCopies, line] = JSON.parse(renamed);
      const at = Math.round(invocation.createdAt - SPREAD_MS * (1 - n / STORED));
      store.conversations.put(handle, conversation);
      store.invocations.put(id, { ...copy, calledAt: at, createdAt: at, completedAt: at });
      mkdirSync(layout.invocationDir(id));
      for (const run of runCopies) {
        store.runs.put(run.id, run);
        mkdirSync(layout.runDir(run.id));
      }
      const file = `delegations-${String(Math.ceil(n / LINES_PER_FILE)).padStart(6, "0")}.jsonl`;
      const logged = { ...line, id, ts: new Date(at).toISOString() };
      appendFileSync(join(dirname(layout.delegationLog), file), `${JSON.stringify(logged)}\n`);
    }
  });
  store.close();
}
