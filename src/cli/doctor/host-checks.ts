import { spawnSync } from "node:child_process";
import { once } from "node:events";
import { accessSync, constants, existsSync, type Stats, statfsSync, statSync } from "node:fs";
import { connect } from "node:net";
import { dirname } from "node:path";
import { dataDirLayout, MAX_SOCKET_PATH_BYTES, type ServiceName } from "../../config/data-dir-layout.js";
import type { User } from "../../config/lookup.js";
import { isRemoteModel } from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import { loginSources } from "../../config/setup.js";
import {
  type Diagnostic,
  failedDiagnostic,
  okDiagnostic,
  problemsOrOk,
  skippedDiagnostic,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import { SANDBOX_UID } from "../../contract/names.js";
import { errnoOf } from "../../util/errors.js";
import { readFileOrEmpty } from "../../util/files.js";
import { shellQuote } from "../../util/shell-quote.js";
import { formatBytes, MIB } from "../../util/units.js";

/** The host's accounts. */
interface AccountLookup {
  nameOf(database: "passwd" | "group", id: number): string | undefined;
  /** The text of /etc/subuid or /etc/subgid. */
  ranges(file: "subuid" | "subgid"): string;
}

export const hostAccounts: AccountLookup = {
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
    if (errnoOf(error) === "EACCES") return [];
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
  const account = accounts.nameOf("passwd", user.uid);
  const problems = user.roots.flatMap((root) => checkRoot(check, user, root));
  if (!account) {
    const fix = "Set the uid in the config to what `id -u` prints for that person.";
    problems.push(warningDiagnostic(check, `No account on this host has uid ${user.uid}.`, fix));
  }
  return problemsOrOk(problems, check, `uid ${user.uid} (${account}), with ${user.roots.join(", ")}.`);
}

const SERVICES = ["server", "launcher", "gateway"] as const;

type DaemonSocketStates = Record<ServiceName, "up" | "down" | "closed">;

async function probeSocket(path: string): Promise<DaemonSocketStates[ServiceName]> {
  const socket = connect(path);
  try {
    await once(socket, "connect");
    return "up";
  } catch (error) {
    return errnoOf(error) === "EACCES" ? "closed" : "down";
  } finally {
    socket.destroy();
  }
}

export async function probeDaemonSockets(dataDir: string): Promise<DaemonSocketStates> {
  const { controlSocket } = dataDirLayout(dataDir);
  return Object.fromEntries(
    await Promise.all(SERVICES.map(async (name) => [name, await probeSocket(controlSocket(name))])),
  );
}

export function diagnoseDaemon(state: DaemonSocketStates): Diagnostic {
  const down = SERVICES.filter((name) => state[name] === "down");
  if (down.length === SERVICES.length)
    return skippedDiagnostic("daemon", "It is not running; `agentbox up --detach` starts it.");
  if (down.length > 0) {
    const fix = "Look for the cause in the service's log, and start it again.";
    return failedDiagnostic("daemon", `Part of it does not answer: the ${down.join(" and the ")}.`, fix);
  }
  if (SERVICES.every((name) => state[name] === "up")) return okDiagnostic("daemon", "All three processes listen.");
  const message = "This user cannot connect to its sockets, so the models are checked with this shell's keys.";
  return warningDiagnostic("daemon", message, "Run doctor with sudo, or as the user who runs agentbox.");
}

const CHECK = "folders";
const FEW_INODES = 10_000;

function statIfPossible(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
}

function nearestExistingPath(path: string): string {
  return existsSync(path) ? path : nearestExistingPath(dirname(path));
}

function canAccess(path: string, mode: number): boolean {
  try {
    accessSync(path, mode);
    return true;
  } catch {
    return false;
  }
}

const MODE_RULES = {
  private: { bits: 0o007, chmod: "o-rwx", harm: "lets every user of this host access it", as: failedDiagnostic },
  fixed: { bits: 0o002, chmod: "o-w", harm: "lets every user of this host change it", as: failedDiagnostic },
  secret: { bits: 0o004, chmod: "o-rwx", harm: "lets every user of this host read the key", as: warningDiagnostic },
};

function checkMode(path: string, rule: keyof typeof MODE_RULES): Diagnostic[] {
  const { bits, chmod, harm, as } = MODE_RULES[rule];
  const mode = (statIfPossible(path)?.mode ?? 0) & 0o777;
  if (!(mode & bits)) return [];
  return [as(CHECK, `The mode ${mode.toString(8)} of ${path} ${harm}.`, `Run \`chmod ${chmod} ${shellQuote(path)}\`.`)];
}

function checkDataDirLocation({ data_dir: dataDir }: Config): Diagnostic[] {
  const place = nearestExistingPath(dataDir);
  if (!statIfPossible(place)?.isDirectory())
    return [failedDiagnostic(CHECK, `${place} is not a folder.`, "Choose another data_dir.")];
  if (!canAccess(place, constants.X_OK)) {
    return [warningDiagnostic(CHECK, `This user cannot look into ${place}.`, "Run doctor as agentbox's user.")];
  }
  if (place === dataDir || canAccess(place, constants.W_OK)) return [];
  const fix = `Run \`sudo install -d -m 711 -o USER ${shellQuote(dataDir)}\` for the user who runs agentbox.`;
  return [failedDiagnostic(CHECK, `data_dir ${dataDir} does not exist, and this user cannot make it.`, fix)];
}

/** Files under `data_dir` are open to other uids, so only the modes of the folders above keep them private. */
export function checkFolderPermissions(config: Config): Diagnostic[] {
  const layout = dataDirLayout(config.data_dir);
  const own = (["server", "launcher", "gateway"] as const).map(layout.privateDir);
  const shared = [layout.socketsDir, layout.runsDir, layout.invocationsDir, layout.backendsDir, layout.logsDir];
  const sockets = (["launcher", "gateway"] as const).map(layout.controlSocket);
  const keyFiles = Object.values(config.models).flatMap(
    (model) => (isRemoteModel(model) ? model.api_key_file : model.backend === "vllm" && model.hub_token_file) || [],
  );
  keyFiles.push(...loginSources(config.setup.registries, "file").map(([, file]) => file));
  const problems = [
    ...checkDataDirLocation(config),
    ...[config.file, layout.dataDir, layout.controlDir].flatMap((path) => checkMode(path, "fixed")),
    ...[...own, ...shared, ...sockets].flatMap((path) => checkMode(path, "private")),
    ...[...new Set(keyFiles)].flatMap((path) => checkMode(path, "secret")),
  ];
  if (config.skills_dir && !statIfPossible(config.skills_dir)?.isDirectory()) {
    problems.push(
      warningDiagnostic(CHECK, `skills_dir ${config.skills_dir} is not a folder.`, "Make it, or remove skills_dir."),
    );
  }
  const state = existsSync(layout.dataDir)
    ? "keeps other users out of its private parts"
    : "will be created when agentbox starts";
  return problemsOrOk(problems, CHECK, `data_dir ${layout.dataDir} ${state}.`);
}

/** A config whose sockets would not fit is not loaded at all. */
export function checkSocketPaths({ data_dir }: Config): Diagnostic {
  const bytes = Buffer.byteLength(dataDirLayout(data_dir).modelSocket("0".repeat(12)));
  return okDiagnostic("socket paths", `The longest has ${bytes} of the ${MAX_SOCKET_PATH_BYTES} bytes allowed.`);
}

export function checkFreeDiskSpace({ data_dir, limits }: Config): Diagnostic {
  const { bavail, bsize, files, ffree } = statfsSync(nearestExistingPath(data_dir));
  const free = bavail * bsize;
  const has = `The disk of data_dir has ${formatBytes(Math.floor(free / MIB) * MIB)} free`;
  const fix = "Free some space (`agentbox gc` removes old records), or move data_dir.";
  if (free < limits.free_space) {
    const needed = `tasks need ${formatBytes(limits.free_space)} (limits.free_space) to run`;
    return failedDiagnostic("disk", `${has}, and ${needed}.`, fix);
  }
  if (files > 0 && ffree < FEW_INODES) return failedDiagnostic("disk", `${has}, but only ${ffree} inodes.`, fix);
  if (free >= limits.free_space + limits.workspace_growth) return okDiagnostic("disk", `${has}.`);
  const growth = formatBytes(limits.workspace_growth);
  return warningDiagnostic("disk", `${has}, which one task could use up: limits.workspace_growth is ${growth}.`, fix);
}
