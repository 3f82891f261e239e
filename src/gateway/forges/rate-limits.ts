import type { IncomingHttpHeaders } from "node:http";
import { arrayOrEmpty, objectOrEmpty, stringOrEmpty } from "../../util/json.js";

/** What GitHub asks for when it names no time. */
const DEFAULT_WAIT_MS = 60_000;
const MIN_WAIT_MS = 1000;
/** GitHub's longest window is an hour, and a wrong header must not shut a remote out for longer. */
const MAX_WAIT_MS = 3_660_000;

export interface ForgeHttpResponse {
  status: number;
  headers: IncomingHttpHeaders;
  /** Undefined if it was not JSON. */
  body: unknown;
}

/** The wait that an answer's headers ask for. Times count from the forge's own clock, since ours may differ. */
export function waitMsFromHeaders(headers: IncomingHttpHeaders, now: number): number | undefined {
  const forgeNow = Date.parse(headers.date ?? "") || now;
  const after = headers["retry-after"] ?? "";
  const waits = [/^\d+$/.test(after) ? Number(after) * 1000 : Date.parse(after) - forgeNow];
  if (headers["x-ratelimit-remaining"] === "0") waits.push(Number(headers["x-ratelimit-reset"]) * 1000 - forgeNow);
  const named = waits.filter((wait) => !Number.isNaN(wait));
  return named.length > 0 ? Math.min(Math.max(...named, MIN_WAIT_MS), MAX_WAIT_MS) : undefined;
}

function isRateLimited({ status, headers, body }: ForgeHttpResponse): boolean {
  if (status === 429) return true;
  const { message, errors } = objectOrEmpty(body);
  const headersSaySo = headers["retry-after"] !== undefined || headers["x-ratelimit-remaining"] === "0";
  // A secondary limit may have no header and no code, and then only its text tells it from a lack of permission.
  if (status === 403) return headersSaySo || /secondary rate limit/i.test(stringOrEmpty(message));
  // GraphQL reports a limit with the status 200.
  return (
    status === 200 &&
    arrayOrEmpty(errors).some((error) => headersSaySo || /^RATE_LIMIT/.test(stringOrEmpty(objectOrEmpty(error).type)))
  );
}

/** How long to wait, if the forge turned the request away because of a rate limit. */
export function rateLimitWaitMs(answer: ForgeHttpResponse, now: number): number | undefined {
  return isRateLimited(answer) ? (waitMsFromHeaders(answer.headers, now) ?? DEFAULT_WAIT_MS) : undefined;
}
