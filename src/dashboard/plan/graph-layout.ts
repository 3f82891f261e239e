import { groupBy } from "../../util/group-by.js";

export const NODE_HEIGHT = 52;
const MIN_NODE_WIDTH = 140;
const MAX_NODE_WIDTH = 220;
const GAP = 10;
/** Between two steps, where the edges run. */
const STEP_GAP = 40;

export interface GraphLayout {
  nodeWidth: number;
  height: number;
  /** By node, its top left corner. */
  places: { x: number; y: number }[];
  /** The steps that take several rows. An edge that ran between those would look like a need. */
  wrappedSteps: { y: number; height: number }[];
}

/** A node's step is one more than the highest of its needs, which may be listed after it. */
function findSteps(needs: number[][]): number[] {
  const steps: number[] = [];
  const stepOf = (node: number): number => {
    steps[node] ??= 1 + Math.max(-1, ...(needs[node] ?? []).map(stepOf));
    return steps[node];
  };
  return needs.map((_, node) => stepOf(node));
}

/** Steps go from top to bottom, and one that is too wide wraps. Each node lies near those that it needs. */
export function layOutGraph(needs: number[][], width: number): GraphLayout {
  const columns = Math.max(1, Math.floor((width + GAP) / (MIN_NODE_WIDTH + GAP)));
  const steps = findSteps(needs);
  const byStep = [...groupBy(needs.keys(), (node) => steps[node] as number)].sort(([a], [b]) => a - b);
  const widest = Math.min(columns, Math.max(1, ...byStep.map(([, nodes]) => nodes.length)));
  const nodeWidth = Math.min(MAX_NODE_WIDTH, (width + GAP) / widest - GAP);
  const places: GraphLayout["places"] = [];
  const pullOf = (node: number): number =>
    (needs[node] ?? []).reduce((sum, need, _, all) => sum + (places[need]?.x ?? 0) / all.length, 0);
  const wrappedSteps: GraphLayout["wrappedSteps"] = [];
  let y = 0;
  for (const [, nodes] of byStep) {
    const sorted = nodes.toSorted((a, b) => pullOf(a) - pullOf(b));
    const rows = Math.ceil(nodes.length / columns);
    if (rows > 1) wrappedSteps.push({ y, height: rows * (NODE_HEIGHT + GAP) - GAP });
    for (let at = 0; at < sorted.length; at += columns, y += NODE_HEIGHT + GAP) {
      const row = sorted.slice(at, at + columns);
      const left = (width + GAP - row.length * (nodeWidth + GAP)) / 2;
      for (const [column, node] of row.entries()) places[node] = { x: left + column * (nodeWidth + GAP), y };
    }
    y += STEP_GAP - GAP;
  }
  return { nodeWidth, height: Math.max(0, y - STEP_GAP), places, wrappedSteps };
}
