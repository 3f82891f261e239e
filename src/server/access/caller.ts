import { findUserIfAny } from "../../config/lookup.js";
import { withoutRetired } from "../../config/reload.js";
import type { Config } from "../../config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import { OWNER } from "../../contract/names.js";
import type { CallContext } from "../../rpc/server.js";
import type { TokenRecord } from "./tokens.js";

/** Who makes a call. */
export interface Caller {
  user: string;
  admin: boolean;
}

/** Stands for an admin who is none of the users, and so has no repositories. No user's name can look like it. */
export const ADMIN_WITHOUT_USER = "(admin)";

/** With no `users:` there is nobody else to keep anything from. */
export const SINGLE_USER_CALLER: Caller = { user: OWNER, admin: true };

/** What a token is worth under today's config: nothing, once its user has gone. */
export function callerForToken(config: Config, { user: name, uid, admin }: TokenRecord): Caller | undefined {
  if (name === undefined) return config.users ? { user: ADMIN_WITHOUT_USER, admin: true } : SINGLE_USER_CALLER;
  const user = findUserIfAny(withoutRetired(config), name);
  return user && (uid ?? user.uid) === user.uid ? { user: name, admin: admin || user.admin } : undefined;
}

/** What a new token stores. */
export function newTokenGrant(
  config: Config,
  name: string | undefined,
  admin: boolean,
): Omit<TokenRecord, "created_at"> {
  if (name === undefined && admin) return { admin };
  if (!config.users) {
    if ((name ?? OWNER) === OWNER) return { user: OWNER, admin };
    throw new AgentboxError("not_found", `${config.file} has no users, so a token is the owner's; leave out the name.`);
  }
  const user = name === undefined ? undefined : findUserIfAny(config, name);
  if (user) return { user: user.name, uid: user.uid, admin };
  const names = Object.keys(config.users).join(", ");
  throw new AgentboxError("not_found", `Name one of the users (${names}), or give --admin alone.`);
}

/** One call of the API: who makes it and when, and how to send them progress. */
export interface ApiCall extends Caller, CallContext {
  calledAt: number;
  /** The config without the models and users that a reload removed, which only earlier tasks may use. */
  config: Config;
}
