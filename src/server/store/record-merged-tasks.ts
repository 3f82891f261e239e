import type { NewBase } from "./records.js";
import type { Store } from "./store.js";

/**
 * A task that resolved a conflict now holds the other side too, so whoever merges it must merge that first. Call it in
 * the transaction that moves the task's tip.
 */
export function recordTasksMergedIntoBase(store: Store, handle: string, { commit, madeOf }: NewBase): void {
  if (!madeOf) return;
  const builtOnIt = new Set([handle]);
  for (const each of builtOnIt) for (const dependent of store.dependentsOf(each)) builtOnIt.add(dependent);
  // That would make a cycle.
  if (madeOf.handles.some((other) => builtOnIt.has(other))) return;
  const { handles = [], mergedWith = [], ...rest } = store.taskNeeds.find(handle) ?? {};
  const all = [...new Set([...mergedWith, ...madeOf.handles])];
  store.putTaskNeeds(handle, { ...rest, handles, mergedWith: all, root: madeOf.root, base: commit });
}
