import type { VNode } from "preact";
import { useMemo, useState } from "preact/hooks";
import { formatTruncatedList } from "../../util/format-count.js";
import type { BadgeTone } from "../components/badges-and-links.js";
import { escapeInvisible } from "../data/format.js";
import { useWidth } from "../data/use-width.js";
import { type GraphLayout, layOutGraph, NODE_HEIGHT } from "./graph-layout.js";

export interface GraphNode {
  title: string;
  status: string;
  tone: BadgeTone;
  href?: string | undefined;
  needs: number[];
}

/** More would hide the nodes, so then only those of the node in focus are drawn. */
const MAX_EDGES = 400;
const MAX_NAMED_NEEDS = 5;

type Edge = [from: number, to: number];

function toPath(edges: Edge[], { places, nodeWidth }: GraphLayout): string {
  const curve = ([from, to]: Edge): string => {
    const [a, b] = [places[from], places[to]];
    if (!a || !b) return "";
    const [x1, y1, x2] = [a.x + nodeWidth / 2, a.y + NODE_HEIGHT, b.x + nodeWidth / 2];
    return `M${x1} ${y1}C${x1} ${y1 + 24} ${x2} ${b.y - 24} ${x2} ${b.y}`;
  };
  return edges.map(curve).join("");
}

function describeNeeds({ needs }: GraphNode, nodes: GraphNode[]): string {
  const titles = needs.map((need) => nodes[need]?.title ?? "");
  return needs.length > 0 ? `Needs ${formatTruncatedList(titles, MAX_NAMED_NEEDS)}` : "";
}

/** The nodes are a list of links, so it works by keyboard and with a screen reader too. */
export function PlanGraph({ nodes }: { nodes: GraphNode[] }): VNode {
  const [box, width] = useWidth<HTMLDivElement>();
  const [focused, setFocused] = useState<number>();
  const shape = JSON.stringify(nodes.map(({ needs }) => needs));
  const layout = useMemo(() => layOutGraph(JSON.parse(shape), width), [shape, width]);
  const edges = nodes.flatMap(({ needs }, to) => needs.map((from): Edge => [from, to]));
  const item = (node: GraphNode, index: number): VNode => {
    const { x = 0, y = 0 } = layout.places[index] ?? {};
    const style = { left: `${x}px`, top: `${y}px`, width: `${layout.nodeWidth}px`, height: `${NODE_HEIGHT}px` };
    const focus = (): void => setFocused(index);
    const [title, needs] = [node.title, describeNeeds(node, nodes)].map(escapeInvisible);
    return (
      <li key={index} class={`node ${node.tone}`} style={style}>
        <a href={node.href} title={`${title}\n${needs}`} onFocus={focus} onPointerEnter={focus}>
          <b>{title}</b> <small>{node.status}</small> <span class="unseen">{needs}</span>
        </a>
      </li>
    );
  };
  const items = useMemo(() => nodes.map(item), [nodes, layout]);
  return (
    <>
      {edges.length > MAX_EDGES && (
        <p class="note">Point at a task, or give it the focus, to see what it needs and what needs it.</p>
      )}
      <div ref={box} class="graph" style={{ height: `${layout.height}px` }}>
        <svg width={width} height={layout.height} aria-hidden="true">
          {edges.length <= MAX_EDGES && <path d={toPath(edges, layout)} />}
          {layout.wrappedSteps.map(({ y, height }) => (
            <rect key={y} x={-6} y={y - 6} width={width + 12} height={height + 12} rx={8} />
          ))}
          <path
            class="focused"
            d={toPath(
              edges.filter((edge) => edge.includes(focused as number)),
              layout,
            )}
          />
        </svg>
        <ol>{width > 0 && items}</ol>
      </div>
    </>
  );
}
