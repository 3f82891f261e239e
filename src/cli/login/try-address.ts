import { answeredWithoutTls, networkEndpoint } from "../../client/network-endpoint.js";
import type { Login } from "../../client/stored-login.js";
import { AgentboxError, hasCode } from "../../contract/errors.js";
import { callEndpoint } from "../../rpc/client.js";
import type { ParsedLoginAddress } from "./parse-address.js";

const ANSWER_SECONDS = 20;
const ADVICE = { start: "check the address and the port", trust: "give --ca with its authority's PEM file" };

/** Makes a call that every user may make, and that changes nothing. */
export async function tryLogin({ url, token, ca }: Pick<Login, "url" | "ca"> & { token?: string }): Promise<void> {
  const endpoint = {
    ...networkEndpoint(url, ca, ADVICE),
    ...(token && { headers: { authorization: `Bearer ${token}` } }),
  };
  const signal = AbortSignal.timeout(ANSWER_SECONDS * 1000);
  try {
    await callEndpoint(endpoint, "list_delegations", { limit: 1 }, { signal });
  } catch (cause) {
    if (!signal.aborted) throw cause;
    const sentence = `${url} did not answer in ${ANSWER_SECONDS} seconds; check the address, and the host's firewall.`;
    throw new AgentboxError("daemon_unavailable", sentence, { cause });
  }
}

/** The origin at which agentbox answers. This sends no token, so that a mistyped address does not get one. */
export async function findDaemonOrigin(
  { origin, withoutTls }: ParsedLoginAddress,
  ca: string | undefined,
): Promise<string> {
  let cause: unknown;
  try {
    await tryLogin({ url: origin, ca });
  } catch (error) {
    if (hasCode(error, "unauthorized")) return origin;
    if (!hasCode(error, "internal")) {
      if (withoutTls && answeredWithoutTls((error as Error).cause)) return findDaemonOrigin({ origin: withoutTls }, ca);
      throw error;
    }
    cause = error;
  }
  // Over TCP, agentbox refuses every call that has no token.
  const sentence = `What answers on ${origin} is not agentbox; check the address and the port.`;
  throw new AgentboxError("daemon_unavailable", sentence, { cause });
}
