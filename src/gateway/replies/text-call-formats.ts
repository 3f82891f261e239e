// How each family of models writes a tool call. Most of the shapes are those that vLLM's tool parsers read.
import { isObject, type JsonObject } from "../../util/json.js";
import { readLooseJson } from "./loose-json.js";

export interface TextToolCall {
  name: string;
  /** An object, or text that is JSON or a freeform tool's input. */
  input: unknown;
}

const MAX_CALLS = 128;

/** What opens a group of calls, and what must close it. */
const SECTIONS = new Map([
  ["<tool_call>", "</tool_call>"],
  ["<seed:tool_call>", "</seed:tool_call>"],
  ["<minimax:tool_call>", "</minimax:tool_call>"],
  ["<function_calls>", "</function_calls>"],
  ["<｜DSML｜function_calls>", "</｜DSML｜function_calls>"],
  ["<｜DSML｜tool_calls>", "</｜DSML｜tool_calls>"],
  ["<｜tool▁calls▁begin｜>", "<｜tool▁calls▁end｜>"],
  ["<|tool_calls_section_begin|>", "<|tool_calls_section_end|>"],
  ["[TOOL_CALLS]", ""],
  ["<|python_tag|>", ""],
]);

/** A call, other than bare JSON, begins with one of these. */
export const CALL_OPENERS = [...SECTIONS.keys(), "<function=", "<|start|>assistant", "<|channel|>"];

/** How much of a text `beginsLikeCall` looks at. */
export const CALL_LOOKAHEAD_CHARS = 160;

const SECTION_BODY =
  /^(?:[ \t]*\r?\n|[\w.:-]+ ?[({]|\s*(?:[{[]|<(?:function=|invoke |[|｜])|[\w.:-]+\s*(?:\[(?:ARGS|CALL_ID)\]|<arg_key>|<\/tool_call>)))/;
const OTHER_HEAD = /^(?:<function=[^\s>]+>|(?:<\|start\|>assistant)?(?:<\|channel\|>\w+)? ?to=)/;

/** Whether the opener at `at` goes on as a call does, and not as a sentence about it. */
export function beginsLikeCall(text: string, at: number): boolean {
  const head = text.slice(at, at + CALL_LOOKAHEAD_CHARS);
  const section = [...SECTIONS.keys()].find((opener) => head.startsWith(opener));
  return section ? SECTION_BODY.test(head.slice(section.length)) : OTHER_HEAD.test(head);
}

/** Reads a text from left to right. Each step skips white space first, and moves only if it matches. */
class Cursor {
  readonly text: string;
  at: number;

  constructor(text: string, at: number) {
    this.text = text;
    this.at = at;
  }

  /** `pattern` is sticky. */
  match(pattern: RegExp): RegExpExecArray | null {
    pattern.lastIndex = this.#nextAt();
    const found = pattern.exec(this.text);
    if (found) this.at = pattern.lastIndex;
    return found;
  }

  take(word: string): boolean {
    const at = this.#nextAt();
    if (!this.text.startsWith(word, at)) return false;
    this.at = at + word.length;
    return true;
  }

  /** The text up to the next match of a global pattern, white space included. */
  until(pattern: RegExp): string | undefined {
    pattern.lastIndex = this.at;
    const found = pattern.exec(this.text);
    if (!found) return undefined;
    const passed = this.text.slice(this.at, found.index);
    this.at = pattern.lastIndex;
    return passed;
  }

  json(): unknown {
    const read = readLooseJson(this.text, this.at);
    if (read) this.at = read.end;
    return read?.value;
  }

  #nextAt(): number {
    const visible = /\S/g;
    visible.lastIndex = this.at;
    return visible.exec(this.text)?.index ?? this.text.length;
  }
}

/** Templates put a value on lines of its own. */
function withoutOuterNewlines(value: string): string {
  return value.slice(value.startsWith("\n") ? 1 : 0, value.endsWith("\n") ? -1 : undefined);
}

interface TaggedArguments {
  /** Its first group is the argument's name. */
  key: RegExp;
  valueEnd: RegExp;
  /** A value that holds this may have lost its closing tag. */
  keyStart: string;
  clean?(value: string): string;
}

const QWEN: TaggedArguments = {
  key: /<parameter=([^<>\n]{1,256})>/y,
  valueEnd: /<\/parameter>(?=\s*(?:<parameter=|<\/function>))/g,
  keyStart: "<parameter=",
  clean: withoutOuterNewlines,
};
const GLM: TaggedArguments = {
  key: /<arg_key>([^<>]{1,256})<\/arg_key>\s*<arg_value>/y,
  valueEnd: /<\/arg_value>(?=\s*(?:<arg_key>|<\/tool_call>))/g,
  keyStart: "<arg_key>",
};
const INVOKE: TaggedArguments = {
  key: /<(?:｜DSML｜)?parameter name="([^"<>]{1,256})"(?: string="\w+")?>/y,
  valueEnd: /<\/(?:｜DSML｜)?parameter>(?=\s*<(?:\/(?:｜DSML｜)?invoke>|(?:｜DSML｜)?parameter ))/g,
  keyStart: "parameter name=",
};

function readTagged(cursor: Cursor, { key, valueEnd, keyStart, clean }: TaggedArguments): JsonObject | undefined {
  const values = new Map<string, string>();
  for (let found = cursor.match(key); found; found = cursor.match(key)) {
    const name = (found[1] as string).trim();
    const value = cursor.until(valueEnd);
    if (value === undefined || value.includes(keyStart) || values.has(name)) return undefined;
    values.set(name, clean?.(value) ?? value);
  }
  return Object.fromEntries(values);
}

function readFunctionBody(cursor: Cursor): unknown {
  if (cursor.match(/(?=<parameter=|<\/function>)/y)) {
    const input = readTagged(cursor, QWEN);
    return cursor.take("</function>") ? input : undefined;
  }
  // Llama puts JSON here, and a freeform tool's text may stand here too.
  const body = cursor.until(/<\/function>/g);
  return body === undefined || /<\/?parameter/.test(body) ? undefined : withoutOuterNewlines(body);
}

function closedBy(closer: RegExp, read: (cursor: Cursor) => unknown): (cursor: Cursor) => unknown {
  return (cursor) => {
    const input = read(cursor);
    return cursor.match(closer) ? input : undefined;
  };
}

/** `<|call|>` stops the model, so servers often leave it out. JSON shows its own end. */
function readHarmonyBody(cursor: Cursor): unknown {
  const input = cursor.json();
  if (input === undefined) return cursor.until(/<\|call\|>/g);
  cursor.match(/<\|(?:call|end)\|>/y);
  return input;
}

/** Each head's first group is the tool's name. What reads the rest gives undefined unless the call is closed. */
const SHAPES: [head: RegExp, readInput: (cursor: Cursor) => unknown][] = [
  // Qwen3-Coder and Seed
  [/<function=([^<>\n]{1,256})>/y, readFunctionBody],
  // MiniMax, and DeepSeek from 3.2
  [
    /<(?:｜DSML｜)?invoke name="([^"<>]{1,256})">/y,
    closedBy(/<\/(?:｜DSML｜)?invoke>/y, (cursor) => readTagged(cursor, INVOKE)),
  ],
  // DeepSeek 3 and 3.1
  [
    /<｜tool▁call▁begin｜>function<｜tool▁sep｜>([^\s<]{1,256})\s*```(?:json)?/y,
    closedBy(/```\s*<｜tool▁call▁end｜>/y, (cursor) => cursor.json()),
  ],
  [/<｜tool▁call▁begin｜>([^<]{1,256})<｜tool▁sep｜>/y, closedBy(/<｜tool▁call▁end｜>/y, (cursor) => cursor.json())],
  // Kimi
  [
    /<\|tool_call_begin\|>([^<]{1,256})<\|tool_call_argument_begin\|>/y,
    closedBy(/<\|tool_call_end\|>/y, (cursor) => cursor.json()),
  ],
  // gpt-oss, which names the tool before or after the channel
  [
    /(?:<\|start\|>assistant)?(?:<\|channel\|>\w+)? ?to=([\w.-]{1,256})(?:<\|(?:channel|constrain)\|>|[ \w]){0,64}<\|message\|>/y,
    readHarmonyBody,
  ],
  // GLM
  [/([\w.:-]{1,256})\s*(?=<arg_key>|<\/tool_call>)/y, (cursor): unknown => readTagged(cursor, GLM)],
  // Mistral from its 11th tokenizer
  [/([\w.:-]{1,256})(?:\[CALL_ID\]\w{1,64})?(?:\[ARGS\])?\s*(?=\{)/y, (cursor): unknown => cursor.json()],
];

const CALL_KEYS = new Set(["name", "arguments", "parameters", "type", "id"]);

/** Outside a section, only its arguments tell a call from any other object with a name. */
function fromJson(value: unknown, isInSection: boolean): TextToolCall | undefined {
  if (!isObject(value)) return undefined;
  const fields = isObject(value.function) && value.type === "function" ? value.function : value;
  if (Object.keys(fields).some((key) => !CALL_KEYS.has(key))) return undefined;
  if ("arguments" in fields && "parameters" in fields) return undefined;
  const input = fields.arguments ?? fields.parameters ?? (isInSection ? {} : undefined);
  return typeof fields.name === "string" && input !== undefined ? { name: fields.name, input } : undefined;
}

/** One call, or a JSON list of them. It leaves the cursor anywhere if there is none. */
function readItem(cursor: Cursor, isInSection: boolean): TextToolCall[] | undefined {
  for (const [head, readInput] of SHAPES) {
    const name = cursor.match(head)?.[1];
    if (name === undefined) continue;
    const input = readInput(cursor);
    return input === undefined ? undefined : [{ name, input }];
  }
  const value = cursor.json();
  const calls = (Array.isArray(value) ? value : [value]).map((each) => fromJson(each, isInSection));
  return calls.length > 0 && calls.every((call) => call !== undefined) ? calls : undefined;
}

function readSection(cursor: Cursor): TextToolCall[] | undefined {
  const closer = [...SECTIONS].find(([opener]) => cursor.take(opener))?.[1];
  const calls: TextToolCall[] = [];
  do {
    const item = readItem(cursor, closer !== undefined);
    if (!item || calls.length + item.length > MAX_CALLS) return undefined;
    calls.push(...item);
  } while (closer && !cursor.take(closer));
  // Qwen3-Coder often leaves out only the opening tag, and Llama ends with a token or goes on after a semicolon.
  if (!closer) cursor.match(/<\/tool_call>|<\|eo[mt]_id\|>|;/y);
  return calls;
}

/** The whole calls that follow one another from `start`, and where the last of them ends. */
export function parseTextToolCalls(text: string, start: number): { calls: TextToolCall[]; end: number } {
  const cursor = new Cursor(text, start);
  const calls: TextToolCall[] = [];
  let end = start;
  for (let next = readSection(cursor); next && calls.length < MAX_CALLS; next = readSection(cursor)) {
    calls.push(...next);
    end = cursor.at;
  }
  return { calls, end };
}
