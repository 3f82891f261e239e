import { createHash } from "node:crypto";
import { AgentboxError } from "../../contract/errors.js";
import { isObject } from "../../util/json.js";
import type { IdempotencyRecord, Invocation } from "../store/records.js";
import type { Call } from "./call.js";

function sortedKeys(_: string, value: unknown): unknown {
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** A hash that the order of keys does not change. */
export function hashRequest(value: object): string {
  return createHash("sha256").update(JSON.stringify(value, sortedKeys)).digest("hex");
}

export function findByIdempotencyKey({ store, user }: Call, key: string): Invocation | undefined {
  return store.invocations.select("user = ? AND idempotency_key = ?", user, key)[0];
}

/** What this very request has started, if anything. Another request with its key is refused. */
export function findRepeatedRequest(call: Call, request: { idempotency_key: string }): Invocation | undefined {
  const earlier = findByIdempotencyKey(call, request.idempotency_key);
  if (!earlier || earlier.idempotency?.digest === hashRequest(request)) return earlier;
  const sentence = `This idempotency_key started ${earlier.handle} with another request; repeat that exactly, or use a new key.`;
  throw new AgentboxError("invalid_request", sentence);
}

/** Runs `begin` unless the caller has used the request's key before, and then gives that invocation instead. */
export function startIdempotently(
  call: Call,
  request: { idempotency_key?: string | undefined },
  begin: (idempotency?: IdempotencyRecord) => Promise<Invocation>,
): Promise<Invocation> {
  const { idempotency_key: key } = request;
  if (key === undefined) return begin();
  return call.locks.run(
    `key ${call.user} ${key}`,
    () =>
      findRepeatedRequest(call, { ...request, idempotency_key: key }) ?? begin({ key, digest: hashRequest(request) }),
  );
}
