import type { ComponentChildren, VNode } from "preact";
import { useEffect, useId, useRef, useState } from "preact/hooks";
import { cleanTerminalOutput, escapeInvisible } from "../data/format.js";
import type { LoadState } from "../data/use-loaded-data.js";

interface Column<Row> {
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

interface Titled {
  title: string;
  /** Stands beside the title. */
  aside?: ComponentChildren;
  children?: ComponentChildren;
}

/** Takes the focus when it appears, so that the keyboard and a screen reader begin at the new page. */
export function Page({ title, aside, children }: Titled): VNode {
  const heading = useRef<HTMLHeadingElement>(null);
  useEffect(() => {
    scrollTo(0, 0);
    heading.current?.focus({ preventScroll: true });
  }, []);
  useEffect(() => {
    document.title = `${title} · agentbox`;
  }, [title]);
  return (
    <>
      <div class="heading">
        <h1 ref={heading} tabIndex={-1}>
          {title}
        </h1>
        {aside}
      </div>
      {children}
    </>
  );
}

export function Card({ title, aside, children }: Titled): VNode {
  const id = useId();
  return (
    <section class="card" aria-labelledby={id}>
      <div class="heading">
        <h2 id={id}>{title}</h2>
        {aside}
      </div>
      {children}
    </section>
  );
}

/** Its content is made, and so read, only while it is open. It follows `open` until the reader has chosen. */
export function Disclosure(props: {
  summary: ComponentChildren;
  open?: boolean | undefined;
  class?: string;
  children: ComponentChildren;
}): VNode {
  const [chosen, setChosen] = useState<boolean>();
  const isOpen = chosen ?? props.open ?? false;
  const note = ({ open }: HTMLDetailsElement): void => {
    if (open !== isOpen) setChosen(open);
  };
  return (
    <details class={props.class} open={isOpen} onToggle={(event): void => note(event.currentTarget)}>
      <summary>{props.summary}</summary>
      {isOpen && <div class="stack">{props.children}</div>}
    </details>
  );
}

/** Named values. Those that are empty are left out. */
export function NameValueList({ facts }: { facts: Record<string, ComponentChildren> }): VNode | null {
  const given = Object.entries(facts).filter(([, value]) => value);
  if (given.length === 0) return null;
  return (
    <dl class="facts">
      {given.map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{value}</dd>
        </div>
      ))}
    </dl>
  );
}

export function ErrorMessage({ error }: { error: string | undefined }): VNode | null {
  return error ? (
    <p class="problem" role="alert">
      {escapeInvisible(error)}
    </p>
  ) : null;
}

export function Warnings({ warnings }: { warnings: { message?: string | undefined }[] }): VNode {
  const messages = new Set(warnings.flatMap(({ message }) => message ?? []));
  return (
    <>
      {[...messages].map((message) => (
        <p key={message} class="warning">
          {escapeInvisible(message)}
        </p>
      ))}
    </>
  );
}

export function Note({ children }: { children: ComponentChildren }): VNode {
  return <p class="note">{children}</p>;
}

/** Shows what was read, and why it is missing or stale. */
export function WhenLoaded<T>(props: { loaded: LoadState<T>; children(data: T): ComponentChildren }): VNode {
  const { data, error } = props.loaded;
  return (
    <>
      <ErrorMessage error={error && data !== undefined ? `${error} What follows may be out of date.` : error} />
      {data === undefined ? !error && <Note>Loading…</Note> : props.children(data)}
    </>
  );
}

export function StatTiles({ tiles }: { tiles: [name: string, value: string, detail?: string | undefined][] }): VNode {
  return (
    <dl class="tiles">
      {tiles.map(([name, value, detail]) => (
        <div key={name} class="card">
          <dt>{name}</dt>
          <dd class="figure">{value}</dd>
          {detail && <dd class="muted">{detail}</dd>}
        </div>
      ))}
    </dl>
  );
}

/**
 * A program's output, which scrolls if it is long. With `atEnd` it stays at its last lines, until the reader scrolls
 * away.
 */
export function ProgramOutputBox({ text, atEnd }: { text: string; atEnd?: boolean }): VNode {
  const box = useRef<HTMLPreElement>(null);
  const follows = useRef(atEnd);
  const noteScroll = ({ scrollTop, clientHeight, scrollHeight }: HTMLElement): void => {
    follows.current = atEnd && scrollTop + clientHeight >= scrollHeight - 1;
  };
  useEffect(() => {
    if (follows.current) box.current?.scrollTo(0, box.current.scrollHeight);
  }, [text]);
  return (
    // biome-ignore lint/a11y/noNoninteractiveTabindex: the keyboard must be able to scroll it
    <pre ref={box} class="output" tabIndex={0} onScroll={(event): void => noteScroll(event.currentTarget)}>
      {cleanTerminalOutput(text)}
    </pre>
  );
}

export function Legend({ entries }: { entries: [tone: string, name: string][] }): VNode {
  return (
    <ul class="legend">
      {entries.map(([tone, name]) => (
        <li key={name}>
          <i class={tone} />
          {name}
        </li>
      ))}
    </ul>
  );
}
