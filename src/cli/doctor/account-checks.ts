import { spawnSync } from "node:child_process";
import { type Stats, statSync } from "node:fs";
import type { User } from "../../config/user-and-model-lookup.js";
import { SANDBOX_UID } from "../../contract/identifiers.js";
import {
  type Diagnostic,
  failedDiagnostic,
  problemsOrOk,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import { errnoCode } from "../../util/errors.js";
import { readFileOrEmpty } from "../../util/files.js";

/** The host's accounts. */
interface AccountLookup {
  nameOf(database: "passwd" | "group", id: number): string | undefined;
  /** The text of /etc/subuid or /etc/subgid. */
  ranges(file: "subuid" | "subgid"): string;
}

export const hostAccountLookup: AccountLookup = {
  nameOf: (database, id) => {
    // getent also knows a directory service's accounts.
    const { stdout, error } = spawnSync("getent", [database, String(id)], { encoding: "utf8", timeout: 10_000 });
    const entries = (error ? readFileOrEmpty(`/etc/${database}`) : stdout).split("\n").map((line) => line.split(":"));
    return entries.find((fields) => fields[2] === String(id))?.[0];
  },
  ranges: (file) => readFileOrEmpty(`/etc/${file}`),
};

/** Whoever has the sandbox's uid could read every workspace and signal every agent. */
export function checkSandboxUid(accounts: AccountLookup): Diagnostic[] {
  const check = `uid ${SANDBOX_UID}`;
  const problems: Diagnostic[] = [];
  const [user, group] = [accounts.nameOf("passwd", SANDBOX_UID), accounts.nameOf("group", SANDBOX_UID)];
  if (user) {
    const fix = `Give it another: \`sudo usermod -u NEW_UID ${user}\`.`;
    problems.push(failedDiagnostic(check, `The account ${user} has the sandboxes' uid.`, fix));
  }
  if (group) {
    const fix = `Give it another: \`sudo groupmod -g NEW_GID ${group}\`.`;
    problems.push(failedDiagnostic(check, `The group ${group} has the sandboxes' gid.`, fix));
  }
  for (const file of ["subuid", "subgid"] as const) {
    for (const line of accounts.ranges(file).split("\n")) {
      const [, name, first, count] = /^([^#:]+):(\d+):(\d+)/.exec(line) ?? [];
      if (!(Number(first) <= SANDBOX_UID && SANDBOX_UID < Number(first) + Number(count))) continue;
      const message = `/etc/${file} lets ${name} act as ${SANDBOX_UID}, the sandboxes' id.`;
      problems.push(failedDiagnostic(check, message, `Move that range in /etc/${file} to 100000 or above.`));
    }
  }
  return problemsOrOk(problems, check, "No account, group or subordinate range has it.");
}

function checkRoot(check: string, { uid }: User, root: string): Diagnostic[] {
  let stats: Stats;
  try {
    stats = statSync(root);
  } catch (error) {
    // The engine mounts it, so this user need not be able to look.
    if (errnoCode(error) === "EACCES") return [];
    return [failedDiagnostic(check, `The repos_root ${root} does not exist.`, "Create it, or correct repos_root.")];
  }
  if (!stats.isDirectory())
    return [failedDiagnostic(check, `The repos_root ${root} is not a folder.`, "Correct repos_root.")];
  if (uid === 0 || stats.uid === uid || stats.mode & 0o011) return [];
  const message = `The repos_root ${root} belongs to uid ${stats.uid}, and is closed to uid ${uid}.`;
  return [
    failedDiagnostic(check, message, `Correct the uid in the config, or give the folder to uid ${uid} with chown.`),
  ];
}

export function checkConfiguredUser(user: User, accounts: AccountLookup): Diagnostic[] {
  const check = `user ${user.name}`;
  if (user.hasAccount === false) return problemsOrOk([], check, "No account on this host, so only uploads and URLs.");
  const account = accounts.nameOf("passwd", user.uid);
  const problems = user.roots.flatMap((root) => checkRoot(check, user, root));
  if (!account) {
    const fix = "Set the uid in the config to what `id -u` prints for that person.";
    problems.push(warningDiagnostic(check, `No account on this host has uid ${user.uid}.`, fix));
  }
  return problemsOrOk(problems, check, `uid ${user.uid} (${account}), with ${user.roots.join(", ")}.`);
}
