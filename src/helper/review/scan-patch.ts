import type { BytePath } from "../fs-and-paths.js";
import { isTestRunnerHookLine } from "./check-config/test-runner-hooks.js";

// These patterns match bytes, one latin1 character each. Every repetition is bounded, so they take linear time.

/** Marks, embeddings, overrides and isolates, as UTF-8. */
const DIRECTION = /\xe2\x80[\x8e\x8f\xaa-\xae]|\xe2\x81[\xa6-\xa9]|\xd8\x9c/;

const KEY_SHAPES = [
  /(AKIA|ASIA)[A-Z0-9]{16}\b/,
  /gh[pousr]_[A-Za-z0-9]{36}|github_pat_\w{50}|glpat-[\w-]{20}/,
  /sk-(ant|proj|svcacct|or)-[\w-]{32}|sk-[A-Za-z0-9]{32}|[sr]k_live_[A-Za-z0-9]{20}/,
  /xox[abeprs]-\d[\w-]{20}|hooks\.slack\.com\/services\/T\w{6,12}\/B\w{6,12}\/\w{20}/,
  /AIza[\w-]{35}|GOCSPX-[\w-]{28}|SG\.[\w-]{22}\.[\w-]{43}/,
  /npm_[A-Za-z0-9]{36}|pypi-AgE[\w-]{50}|hf_[A-Za-z0-9]{34}|AGE-SECRET-KEY-1[A-Z0-9]{58}/,
  /eyJ[\w-]{10,200}\.eyJ[\w-]{10,2000}\.[\w-]{20}/,
];
const KEY_SHAPE = new RegExp(`(?<![\\w-])(?:${KEY_SHAPES.map(({ source }) => source).join("|")})`, "g");
/** Matches the header alone on its line or before a key's text, so code that only searches for it does not match. */
const PRIVATE_KEY = /-----BEGIN [A-Z ]{0,20}PRIVATE KEY( BLOCK)?-----(\r?$|(\\r)?(\\n| )?[A-Za-z0-9+/]{20}|\\n["'])/;
const ASSIGNMENT =
  /(?:secret|token|passw(?:or)?d|credential|(?:api|access|private|auth|signing|encryption)[_-]?key)(?:[_-]?(?:key|base|value))?["'`\]]{0,2}(?:: ?\w{1,10})?[ \t]{0,20}(?::=|=>|[:=])[ \t]{0,20}["'`]?([\w+/=!@#%^&*~-]{16,200})(?![\w(.])/gi;
const URL_PASSWORD = /:\/\/[\w.-]{1,64}:([\w%+=!~-]{12,200})@/g;
const PLACEHOLDER = /example|sample|dummy|fake|placeholder|changeme|your[_-]|redacted|x{6}|0{8}/i;

const MIN_BITS_PER_CHARACTER = 3;
/** A random value switches between letters, capitals and digits at least this often. Words and identifiers do not. */
const MIN_SWITCH_RATE = 0.28;

export function hasBidiCharacters(text: string): boolean {
  return DIRECTION.test(text);
}

function entropyBits(value: string): number {
  const counts = new Map<string, number>();
  for (const character of value) counts.set(character, (counts.get(character) ?? 0) + 1);
  return [...counts.values()].reduce((sum, n) => sum - (n / value.length) * Math.log2(n / value.length), 0);
}

function looksRandom(value: string): boolean {
  const runs = value.match(/[A-Z]?[a-z]+|[A-Z]+|\d+/g)?.length ?? 0;
  const isMixed = /\d/.test(value) && /[a-z]/i.test(value) && runs / value.length >= MIN_SWITCH_RATE;
  return isMixed && !PLACEHOLDER.test(value) && entropyBits(value) >= MIN_BITS_PER_CHARACTER;
}

export function containsSecret(line: string): boolean {
  if (line.length < 20) return false;
  if (PRIVATE_KEY.test(line) || line.match(KEY_SHAPE)?.some((key) => !PLACEHOLDER.test(key))) return true;
  return [...line.matchAll(ASSIGNMENT), ...line.matchAll(URL_PASSWORD)].some(([, value = ""]) => looksRandom(value));
}

const DEFAULT_LIMITS = { maxBytes: 32 << 20, maxLineBytes: 1 << 20 };

interface PatchScanResult {
  secrets: Set<BytePath>;
  bidiCharacters: Set<BytePath>;
  runnerHooks: Set<BytePath>;
  /** The files that have a line which was read only in part. */
  overlong: Set<BytePath>;
  /** If the patch was too long to read to its end, these are the files that were read. */
  finished?: Set<BytePath>;
}

const ESCAPES: Record<string, string> = { a: "\x07", b: "\b", t: "\t", n: "\n", v: "\v", f: "\f", r: "\r" };

/** A name in a patch, which git may have quoted as C does. */
export function unquotePath(name: string): BytePath {
  const unescaped = (_: string, code: string): string =>
    code.length === 3 ? String.fromCharCode(Number.parseInt(code, 8)) : (ESCAPES[code] ?? code);
  return name.startsWith('"') ? name.slice(1, -1).replace(/\\([0-7]{3}|.)/g, unescaped) : name;
}

/** The path in a `+++` line, which ends with a tab if it has a space. */
function parseHeaderPath(header: string): BytePath {
  return unquotePath(header.slice("+++ ".length).replace(/\t$/, "")).slice("b/".length);
}

/** Searches the added lines of a patch, holding one line at a time. */
export async function scanPatch(chunks: AsyncIterable<string>, limits = DEFAULT_LIMITS): Promise<PatchScanResult> {
  const scan: PatchScanResult = {
    secrets: new Set(),
    bidiCharacters: new Set(),
    runnerHooks: new Set(),
    overlong: new Set(),
  };
  const finished = new Set<BytePath>();
  let path = "";
  let inHunk = false;
  const read = (line: string): void => {
    if (line.startsWith("diff ")) {
      finished.add(path);
      inHunk = false;
    } else if (!inHunk) {
      if (line.startsWith("+++ ")) path = parseHeaderPath(line);
      inHunk = line.startsWith("@@");
    } else if (line.startsWith("+")) {
      if (line.length > limits.maxLineBytes) scan.overlong.add(path);
      if (hasBidiCharacters(line)) scan.bidiCharacters.add(path);
      if (isTestRunnerHookLine(path, line.slice(1))) scan.runnerHooks.add(path);
      if (!scan.secrets.has(path) && containsSecret(line.slice(1))) scan.secrets.add(path);
    }
  };
  let partial = "";
  let size = 0;
  for await (const chunk of chunks) {
    if (size > limits.maxBytes) return { ...scan, finished };
    size += chunk.length;
    for (const [n, piece] of chunk.split("\n").entries()) {
      if (n > 0) {
        read(partial);
        partial = "";
      }
      if (partial.length <= limits.maxLineBytes) partial += piece;
    }
  }
  return scan;
}
