import { configForNewTasks } from "../../config/plan-reload.js";
import type { Config } from "../../config/schema.js";
import { findUserIfAny } from "../../config/user-and-model-lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import { DEFAULT_USER_NAME, USERLESS_ADMIN_NAME } from "../../contract/identifiers.js";
import type { CallContext } from "../../rpc/server.js";
import type { TokenGrant, TokenRecord } from "./tokens.js";

export interface Caller {
  user: string;
  admin: boolean;
}

/** Without `users:` in the config there is one user, who is also the admin. */
export const SINGLE_USER_CALLER: Caller = { user: DEFAULT_USER_NAME, admin: true };

/** Who a token stands for under the current config, or undefined if its user was removed. */
export function callerForToken(config: Config, { user: name, uid, admin }: TokenRecord): Caller | undefined {
  if (name === undefined) return config.users ? { user: USERLESS_ADMIN_NAME, admin: true } : SINGLE_USER_CALLER;
  const user = findUserIfAny(configForNewTasks(config), name);
  return user && (uid ?? user.uid) === user.uid ? { user: name, admin: admin || user.admin } : undefined;
}

export function newTokenGrant(config: Config, name: string | undefined, admin: boolean): TokenGrant {
  if (name === undefined && admin) return { admin };
  if (!config.users) {
    if ((name ?? DEFAULT_USER_NAME) === DEFAULT_USER_NAME) return { user: DEFAULT_USER_NAME, admin };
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
  /** Set when a batch starts work for its user. Whatever the call starts then belongs to that batch. */
  batch?: string;
}
