import { createHash } from "node:crypto";
import { AgentboxError } from "../../contract/errors.js";
import { isObject } from "../../util/json.js";
import type { Idempotency, Invocation } from "../store/records.js";
import type { Call } from "./call.js";

function sortedKeys(_: string, value: unknown): unknown {
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** A hash that the order of keys does not change. */
export function digestOf(value: object): string {
  return createHash("sha256").update(JSON.stringify(value, sortedKeys)).digest("hex");
}

export function findByKey({ store, user }: Call, key: string): Invocation | undefined {
  return store.invocations.select("user = ? AND idempotency_key = ?", user, key)[0];
}

/** What this very request has started, if anything. Another request with its key is refused. */
export function startedBefore(call: Call, request: { idempotency_key: string }): Invocation | undefined {
  const earlier = findByKey(call, request.idempotency_key);
  if (!earlier || earlier.idempotency?.digest === digestOf(request)) return earlier;
  const sentence = `This idempotency_key started ${earlier.handle} with another request; repeat that exactly, or use a new key.`;
  throw new AgentboxError("invalid_request", sentence);
}

/** Runs `begin` unless the caller has used the request's key before, and then gives that invocation instead. */
export function once(
  call: Call,
  request: { idempotency_key?: string | undefined },
  begin: (idempotency?: Idempotency) => Promise<Invocation>,
): Promise<Invocation> {
  const { idempotency_key: key } = request;
  if (key === undefined) return begin();
  return call.locks.run(
    `key ${call.user} ${key}`,
    () => startedBefore(call, { ...request, idempotency_key: key }) ?? begin({ key, digest: digestOf(request) }),
  );
}
