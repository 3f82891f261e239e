import { distance } from "fastest-levenshtein";

/** A task as far as its place in the graph goes. */
export interface GraphTask {
  label?: string | undefined;
  needs?: string[] | undefined;
}

export interface Graph {
  /** For each task, the positions of those that it directly needs, each once. */
  needs: number[][];
  /** Every position once, after those that it needs, and otherwise in the order given. */
  order: number[];
}

/** `reason` begins with the key that is wrong, so that the CLI can find its line. */
export interface TaskGraphError {
  index: number;
  reason: string;
}

const MAX_LABELS_IN_CYCLE = 8;

/**
 * The nodes that can be reached from `starts`, each after its parents. It stops at a cycle and gives that, from the
 * node that it came back to. It does not recurse, since a chain may be as long as a batch.
 */
export function sortAfterParents<Node>(
  starts: Iterable<Node>,
  parentsOf: (node: Node) => Node[],
): { order: Node[]; cycle?: Node[] } {
  const order = new Set<Node>();
  const path: { node: Node; parents: Iterator<Node> }[] = [];
  const onPath = new Set<Node>();
  const enter = (node: Node): void => {
    if (order.has(node)) return;
    onPath.add(node);
    path.push({ node, parents: parentsOf(node).values() });
  };
  for (const start of starts) {
    enter(start);
    for (let last = path.at(-1); last; last = path.at(-1)) {
      const { done, value: parent } = last.parents.next();
      if (done) {
        path.pop();
        onPath.delete(last.node);
        order.add(last.node);
      } else if (onPath.has(parent)) {
        const nodes = [...onPath];
        return { order: [...order], cycle: nodes.slice(nodes.indexOf(parent)) };
      } else enter(parent);
    }
  }
  return { order: [...order] };
}

function describeCycle(labels: string[]): string {
  if (labels.length === 1) return "needs names the task itself; take its own label out.";
  const shown = labels.length > MAX_LABELS_IN_CYCLE ? [...labels.slice(0, MAX_LABELS_IN_CYCLE), "…"] : labels;
  return `needs form a cycle (${[...shown, labels[0]].join(" -> ")}), so none of these could start; take one out.`;
}

/** The label that was likely meant: it differs in case, or by up to a third of its characters. */
function findNearestLabel(name: string, labels: string[]): string | undefined {
  const plain = (text: string): string => text.trim().toLowerCase();
  const scored = labels.map((label) => ({ label, edits: distance(plain(label), plain(name)) }));
  const [nearest] = scored.sort((a, b) => a.edits - b.edits);
  // Two swapped letters count as two edits.
  const allowed = name.length > 3 ? Math.max(2, name.length / 3) : name.length > 1 ? 1 : 0;
  return nearest && nearest.edits <= allowed ? nearest.label : undefined;
}

function describeUnknown(name: string, labels: string[]): string {
  const unknown = `needs names ${JSON.stringify(name)}, which is no task's label`;
  const parts = name.split(name.includes(",") ? "," : /\s+/).map((part) => part.trim());
  if (parts.length > 1 && parts.every((part) => labels.includes(part)))
    return `${unknown}; write several as a list, ${JSON.stringify(parts)}.`;
  const near = findNearestLabel(name, labels);
  if (near === undefined) return `${unknown}; correct it, or give a task that label.`;
  return `${unknown}; the nearest is ${JSON.stringify(near)}.`;
}

/** Resolves labels to positions and orders the tasks. Tasks may share a label as long as none needs it. */
export function buildGraph(tasks: GraphTask[]): Graph | TaskGraphError {
  /** The first two tasks with each label. */
  const byLabel = new Map<string | undefined, number[]>();
  for (const [index, { label }] of tasks.entries())
    byLabel.set(label, [...(byLabel.get(label) ?? []), index].slice(0, 2));
  const needs: number[][] = [];
  for (const [index, task] of tasks.entries()) {
    const positions: number[] = [];
    for (const name of new Set(task.needs)) {
      const [first, second] = byLabel.get(name) ?? [];
      if (first === undefined) {
        const labels = tasks.flatMap(({ label }, at) => (at === index ? [] : (label ?? [])));
        return { index, reason: describeUnknown(name, labels) };
      }
      if (second !== undefined) {
        const reason = `needs names ${JSON.stringify(name)}, which is the label of both tasks.${first} and tasks.${second}; give each its own.`;
        return { index, reason };
      }
      positions.push(first);
    }
    needs.push(positions);
  }
  const { order, cycle } = sortAfterParents(tasks.keys(), (index) => needs[index] ?? []);
  if (!cycle) return { needs, order };
  return { index: cycle[0] as number, reason: describeCycle(cycle.map((at) => JSON.stringify(tasks[at]?.label))) };
}
