import { createHash } from "node:crypto";
import { AgentboxError } from "../../contract/errors.js";
import type { Idempotency, Invocation } from "../store/records.js";
import type { Call } from "./call.js";

function sortedKeys(_: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

/** Runs `begin` unless the caller has used the request's key before, and then gives that invocation instead. */
export function once(
  call: Call,
  request: { idempotency_key?: string | undefined },
  begin: (idempotency?: Idempotency) => Promise<Invocation>,
): Promise<Invocation> {
  const { idempotency_key: key } = request;
  if (key === undefined) return begin();
  const digest = createHash("sha256").update(JSON.stringify(request, sortedKeys)).digest("hex");
  return call.locks.run(`key ${call.user} ${key}`, () => {
    const [earlier] = call.store.invocations.select("user = ? AND idempotency_key = ?", call.user, key);
    if (!earlier) return begin({ key, digest });
    if (earlier.idempotency?.digest === digest) return earlier;
    const sentence = `This idempotency_key started ${earlier.handle} with another request; repeat that exactly, or use a new key.`;
    throw new AgentboxError("invalid_request", sentence);
  });
}
