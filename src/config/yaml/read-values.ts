import {
  type Alias,
  type Document,
  isAlias,
  isMap,
  isScalar,
  isSeq,
  type Pair,
  type ParsedNode,
  type Scalar,
  visit,
  type YAMLMap,
} from "yaml";
import { describeMistake } from "../../contract/validate.js";
import type { ExpectedValue } from "./expected-value.js";
import { findListProblem, findTextProblem } from "./find-misread-text.js";
import { QUOTING_ADVICE, YamlMistake } from "./mistake.js";
import { MAX_DEPTH, TOO_DEEP_MESSAGE } from "./parse-syntax.js";
import { isEmptyScalar, isShorthandForOneItemList, readEmptyValue, readScalar } from "./read-scalar.js";

export interface YamlLimits {
  maxBytes: number;
  /** Of keys and values together. */
  maxValues: number;
}

/** How many times its limits a file may reach once its aliases are written out. */
const ALIAS_GROWTH = 4;

const STANDARD_TAG = /^tag:yaml\.org,2002:(str|int|float|bool|map|seq|merge)$/;
/** Text that YAML would read as another type, so that `!!str` before it has a purpose. */
const NEEDS_STR_TAG = /^([-+.\d]\S*|true|false|yes|no|on|off|null|~)$/i;

type Node = Exclude<ParsedNode, Alias>;
type Entry = Pair<ParsedNode, ParsedNode | null>;

interface Place {
  path: PropertyKey[];
  expected: ExpectedValue;
  isField: boolean;
  indent: number;
}

function mistakeAt(offset: number, { path }: Place, problem: string): YamlMistake {
  return new YamlMistake(offset, describeMistake({ path, problem }, "The file"));
}

function indentOf({ srcToken }: Node): number {
  return srcToken && "indent" in srcToken ? srcToken.indent : 0;
}

function isMeantAsTag(node: Node, expected: ExpectedValue): boolean {
  if (!STANDARD_TAG.test(node.tag ?? "")) return false;
  if (!isScalar(node) || node.type !== "PLAIN" || typeof node.value !== "string" || !expected.takes("string")) {
    return !isScalar(node) || typeof node.value === "string" || !expected.textKind;
  }
  return NEEDS_STR_TAG.test(node.source);
}

/** Turns a document into plain data, reading each value as its schema expects it. Throws a `YamlMistake`. */
export class ValueReader {
  readonly #file: string;
  readonly #targets = new Map<Alias, Node | undefined>();
  readonly #aliased: Set<Node | undefined>;
  #valuesLeft: number;
  #charsLeft: number;

  constructor(file: string, document: Document.Parsed, limits: YamlLimits) {
    this.#file = file;
    this.#valuesLeft = limits.maxValues * ALIAS_GROWTH;
    this.#charsLeft = limits.maxBytes * ALIAS_GROWTH;
    // The library searches the whole document for each alias.
    const anchors = new Map<string, Node>();
    visit(document, {
      Node: (_, node) => {
        if (isAlias(node)) this.#targets.set(node, anchors.get(node.source));
        else if (node.anchor) anchors.set(node.anchor, node as Node);
      },
    });
    this.#aliased = new Set(this.#targets.values());
  }

  read(written: ParsedNode, place: Place): unknown {
    const node = this.#resolve(written, place);
    if (place.path.length > MAX_DEPTH) throw new YamlMistake(written.range[0], TOO_DEEP_MESSAGE);
    if (isScalar(node)) return this.#readScalar(node, place);
    if (isMap(node)) return this.#readMap(node, place);
    const found = findListProblem(node, this.#file, place.expected);
    if (found) throw mistakeAt(found.offset, place, found.problem);
    const inner = { expected: place.expected.item(), isField: false, indent: indentOf(node) };
    return node.items.map((item, index) => this.read(item, { ...inner, path: [...place.path, index] }));
  }

  /** Follows an alias, and counts the node against the limits. */
  #resolve(written: ParsedNode, place: Place): Node {
    const [offset] = written.range;
    const node = isAlias(written) ? this.#targets.get(written) : written;
    if (!node) {
      throw mistakeAt(offset, place, `starts with "*", so YAML reads an alias, which has no anchor; ${QUOTING_ADVICE}`);
    }
    if (node !== written && offset >= node.range[0] && offset < node.range[1]) {
      throw mistakeAt(offset, place, "is an alias of something that holds it");
    }
    if (node.tag && !isMeantAsTag(node, place.expected)) {
      throw mistakeAt(offset, place, `starts with "!", which YAML would drop as a tag; ${QUOTING_ADVICE}`);
    }
    this.#valuesLeft--;
    this.#charsLeft -= isScalar(node) ? node.range[2] - node.range[0] : 0;
    if (this.#valuesLeft < 0 || this.#charsLeft < 0) {
      throw new YamlMistake(offset, `The file's aliases make it over ${ALIAS_GROWTH} times as large as a file may be.`);
    }
    return node;
  }

  #readScalar(node: Scalar.Parsed, place: Place): unknown {
    if (isShorthandForOneItemList(node, place.expected))
      return [this.#readScalar(node, { ...place, expected: place.expected.item() })];
    if (place.expected.takes("string")) {
      const hasUnusedAnchor = node.anchor !== undefined && !this.#aliased.has(node);
      const found = findTextProblem({ ...place, node, file: this.#file, hasUnusedAnchor });
      if (found) throw mistakeAt(found.offset, place, found.problem);
    }
    if (isEmptyScalar(node) && typeof place.path.at(-1) === "string") {
      return readEmptyValue(place.expected, place.isField);
    }
    const result = readScalar(node, place.expected);
    if ("problem" in result) throw mistakeAt(node.range[0], place, result.problem);
    return result.value;
  }

  #readMap(map: YAMLMap.Parsed, place: Place): unknown {
    const { path, expected } = place;
    const entries = [...this.#entriesOf(map, place, 0)].map(([key, value]): [string, unknown] => {
      const inner = { expected: expected.atKey(key), isField: expected.hasField(key), indent: indentOf(map) };
      return [key, this.read(value, { ...inner, path: [...path, key] })];
    });
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }

  /** A mapping's entries with its keys as they were typed, and with those that `<<` merges into it. */
  #entriesOf(map: YAMLMap.Parsed, place: Place, depth: number): Map<string, ParsedNode> {
    if (depth > MAX_DEPTH) throw new YamlMistake(map.range[0], TOO_DEEP_MESSAGE);
    const entries = new Map<string, ParsedNode>();
    const ownKeys = new Set<string>();
    for (const { key: written, value } of map.items as Entry[]) {
      const [offset] = written.range;
      const key = this.#resolve(written, place);
      if (!isScalar(key) || !value) {
        const cause = map.flow ? "has braces or a comma that YAML reads as its own" : "is read by YAML as a key";
        throw mistakeAt(offset, place, `${cause}; if it is text, ${QUOTING_ADVICE}`);
      }
      if (key.source === "<<" && key.type === "PLAIN") {
        for (const [name, merged] of this.#mergedEntries(value, place, depth)) {
          if (!entries.has(name)) entries.set(name, merged);
        }
      } else if (ownKeys.has(key.source)) {
        throw new YamlMistake(offset, "This is not valid YAML: Map keys must be unique. Remove one of the two.");
      } else {
        ownKeys.add(key.source);
        entries.set(key.source, value);
      }
    }
    return entries;
  }

  #mergedEntries(written: ParsedNode, place: Place, depth: number): [string, ParsedNode][] {
    const value = this.#resolve(written, place);
    const entries = (isSeq(value) ? value.items.map((item) => this.#resolve(item, place)) : [value]).flatMap((map) => {
      if (isMap(map)) return [...this.#entriesOf(map, place, depth + 1)];
      throw mistakeAt(written.range[0], place, 'has a "<<" that does not name a mapping to merge');
    });
    this.#valuesLeft -= depth > 0 ? entries.length : 0;
    return entries;
  }
}
