import { randomBytes, randomUUID } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { dataDirLayout } from "../../dist/config/data-dir-layout.js";
import { Store } from "../../dist/server/store/store.js";

export const STORED = 100_000;
/** Within the default retention, so that none is removed. */
const SPREAD_MS = 25 * 86_400_000;

/** Stores copies of a real task under new names, each with its folders and its log line. The services must be stopped. */
export function storeCopies(stack, { invocation_id, commit }, commitOf = (_n, _handle) => commit) {
  const layout = dataDirLayout(stack.dataDir);
  const store = new Store(join(layout.privateDir("server"), "state.db"));
  const invocation = store.invocations.get(invocation_id);
  const [run] = store.runsOf(invocation_id);
  const records = JSON.stringify([store.conversations.get(invocation.handle), invocation, run, stack.logLines()[0]]);
  const lines = [];
  store.transaction(() => {
    for (let n = 1; n < STORED; n++) {
      const [id, handle, runId] = [randomUUID(), `stored-task-${n}`, randomBytes(6).toString("hex")];
      const renamed = records
        .replaceAll(invocation.id, id)
        .replaceAll(invocation.handle, handle)
        .replaceAll(commit, commitOf(n, handle));
      const [conversation, copy, runCopy, line] = JSON.parse(renamed.replaceAll(run.id, runId));
      const at = Math.round(invocation.createdAt - SPREAD_MS * (1 - n / STORED));
      store.conversations.put(handle, conversation);
      store.invocations.put(id, { ...copy, calledAt: at, createdAt: at, completedAt: at });
      store.runs.put(runId, runCopy);
      for (const dir of [layout.invocationDir(id), layout.runDir(runId)]) mkdirSync(dir);
      lines.push(`${JSON.stringify({ ...line, id, ts: new Date(at).toISOString() })}\n`);
    }
  });
  store.close();
  // The log is in the order of time.
  writeFileSync(layout.delegationLog, lines.join("") + readFileSync(layout.delegationLog, "utf8"));
}
