import { AgentboxError } from "../../contract/errors.js";
import { sha256Hex } from "../../util/digest.js";
import { isObject } from "../../util/json.js";
import type { KeyedMutex } from "../../util/keyed-mutex.js";
import type { IdempotencyRecord, Invocation } from "../store/records.js";
import type { Store } from "../store/store.js";

function sortedKeys(_: string, value: unknown): unknown {
  if (!isObject(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** A hash that the order of keys does not change. As on the host, nor does a later commit in an uploaded checkout. */
export function hashRequest(request: object): string {
  const value =
    "upload" in request && isObject(request.upload) ? { ...request, upload: request.upload.repository } : request;
  return sha256Hex(JSON.stringify(value, sortedKeys));
}

/** The invocation that an identical request started, if any. A different request with the same key is refused. */
export function findInvocationByKey(
  store: Store,
  user: string,
  request: { idempotency_key: string },
): Invocation | undefined {
  const earlier = store.findByIdempotencyKey(user, request.idempotency_key);
  if (!earlier || earlier.idempotency?.digest === hashRequest(request)) return earlier;
  const sentence = `This idempotency_key started ${earlier.handle} with another request; repeat that exactly, or use a new key.`;
  throw new AgentboxError("invalid_request", sentence);
}

/** Runs `begin`, unless the user has used the request's key before. Then it returns the earlier invocation. */
export function startIdempotently(
  { store, locks }: { store: Store; locks: KeyedMutex },
  user: string,
  request: { idempotency_key?: string | undefined },
  begin: (idempotency?: IdempotencyRecord) => Promise<Invocation>,
): Promise<Invocation> {
  const { idempotency_key: key } = request;
  if (key === undefined) return begin();
  return locks.run(
    `key ${user} ${key}`,
    () =>
      findInvocationByKey(store, user, { ...request, idempotency_key: key }) ??
      begin({ key, digest: hashRequest(request) }),
  );
}
