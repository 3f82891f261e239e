import type { ComponentChildren, VNode } from "preact";
import { Note } from "./layout.js";

export interface Column<Row> {
  title: string;
  cell(row: Row): ComponentChildren;
  /** A `wide` one has a line of its own on a phone, as the first has. */
  kind?: "number" | "wide";
  hidden?: boolean;
}

interface Props<Row> {
  rows: Row[];
  columns: Column<Row>[];
  /** Keeps a row, and so the focus, in place while others come and go. */
  keyOf(row: Row, index: number): string | number;
  empty: string;
}

export function Table<Row>({ rows, columns, keyOf, empty }: Props<Row>): VNode {
  if (rows.length === 0) return <Note>{empty}</Note>;
  const shown = columns.filter(({ hidden }) => !hidden);
  return (
    <div class="scrolls">
      <table class="rows">
        <thead>
          <tr>
            {shown.map(({ title, kind }) => (
              <th key={title} scope="col" class={kind}>
                {title}
              </th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={keyOf(row, index)}>
              {shown.map(({ title, kind, cell }) => (
                <td key={title} class={kind} data-title={title}>
                  {cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}
