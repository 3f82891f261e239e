import { spawnSync } from "node:child_process";
import { AgentboxError } from "../../contract/errors.js";
import { SANDBOX_UID } from "../../contract/names.js";

export interface ServiceAccount {
  uid: number;
  gid: number;
}

function lookUp(name: string): ServiceAccount | undefined {
  const numbers = /^(\d{1,9}):(\d{1,9})$/.exec(name)?.slice(1);
  const ask = (flag: string): string | null => spawnSync("id", [flag, "--", name], { encoding: "utf8" }).stdout;
  const [uid, gid] = numbers ?? [ask("-u"), ask("-g")];
  return uid && gid ? { uid: Number(uid), gid: Number(gid) } : undefined;
}

/** Who the containers run as: the one named, else `agentbox` when root installs, else whoever does. */
export function findServiceAccount(named: string | undefined, self: ServiceAccount): ServiceAccount {
  const name = named ?? (self.uid === 0 ? "agentbox" : `${self.uid}:${self.gid}`);
  const account = lookUp(name);
  if (!account) {
    const sentence = `There is no account ${name}; make it with \`useradd --system --user-group ${name}\`, or give --user a name or UID:GID.`;
    throw new AgentboxError("invalid_request", sentence);
  }
  if (account.uid === 0 || account.uid === SANDBOX_UID) {
    throw new AgentboxError(
      "invalid_request",
      `The service must not run as root or as uid ${SANDBOX_UID}; change --user.`,
    );
  }
  return account;
}
