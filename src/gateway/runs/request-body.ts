import type { IncomingMessage } from "node:http";
import { isWithinNestingDepth, parseJson } from "../../util/json.js";
import { formatBytes } from "../../util/units.js";
import { GatewayError } from "../gateway-error.js";
import type { OldMediaFilter } from "./old-media-filter.js";

/** Strings, brackets and commas. Parsing millions would stall every task, and no real request comes near this. */
const MAX_JSON_TOKENS = 300_000;
/** Each chunk costs time and memory, however small it is. */
const MAX_CHUNKS = 50_000;

const [QUOTE, BACKSLASH, COMMA, OPEN_LIST, CLOSE_LIST, OPEN_OBJECT, CLOSE_OBJECT] = Buffer.from('"\\,[]{}');

/** Reads a body, counting it as it arrives. `onBytes` may throw to refuse it. Only what `filter` keeps is counted. */
export async function readRequestBody(
  request: IncomingMessage,
  maxBytes: number,
  onBytes: (count: number) => void,
  filter?: OldMediaFilter,
): Promise<Buffer[]> {
  const tooLarge = (): GatewayError => new GatewayError("too_large", `The request is over ${formatBytes(maxBytes)}.`);
  const chunks: Buffer[] = [];
  // The listeners keep this promise for as long as the reply lasts, so it must not hold the body.
  await new Promise((resolve, reject) => {
    if (!filter && Number(request.headers["content-length"]) > maxBytes) throw tooLarge();
    let size = 0;
    const take = (received: Buffer): void => {
      try {
        const chunk = filter?.push(received) ?? received;
        size += chunk.length;
        if (size > maxBytes || chunks.length >= MAX_CHUNKS) {
          // It may never end, so the rest is not even read.
          request.pause();
          throw size > maxBytes ? tooLarge() : new GatewayError("invalid", "The request comes in too many pieces.");
        }
        onBytes(chunk.length);
        chunks.push(chunk);
      } catch (error) {
        request.off("data", take);
        chunks.length = 0;
        reject(error);
      }
    };
    request.on("data", take);
    request.on("end", resolve);
    request.on("close", () => request.complete || reject(new GatewayError("invalid", "The request was cut short.")));
    request.on("error", reject);
  });
  if (filter) chunks.push(filter.end());
  return chunks.splice(0);
}

function endOfString(json: string, start: number): number {
  for (let quote = json.indexOf('"', start + 1); quote >= 0; quote = json.indexOf('"', quote + 1)) {
    let backslashes = 0;
    while (json.charCodeAt(quote - backslashes - 1) === BACKSLASH) backslashes++;
    if (backslashes % 2 === 0) return quote;
  }
  return json.length;
}

function assertFewTokens(body: Buffer): void {
  if (body.length <= MAX_JSON_TOKENS) return;
  // Latin-1 is much faster to decode, and is safe here because no byte of a multi-byte character is ASCII.
  const json = body.toString("latin1");
  let tokens = 0;
  for (let at = 0; at < json.length; at++) {
    const char = json.charCodeAt(at);
    if (char === QUOTE) at = endOfString(json, at);
    else if (
      char !== COMMA &&
      char !== OPEN_LIST &&
      char !== OPEN_OBJECT &&
      char !== CLOSE_LIST &&
      char !== CLOSE_OBJECT
    )
      continue;
    if (++tokens > MAX_JSON_TOKENS) throw new GatewayError("invalid", "The request holds too many JSON values.");
  }
}

export function parseRequestBody(body: Buffer, maxDepth: number): unknown {
  assertFewTokens(body);
  const value = parseJson(body.toString());
  if (value === undefined) throw new GatewayError("invalid", "The request is not valid JSON.");
  if (isWithinNestingDepth(value, maxDepth)) return value;
  throw new GatewayError("invalid", `The request is nested more than ${maxDepth} levels deep.`);
}
