import { accessSync, constants, existsSync, type Stats, statfsSync, statSync } from "node:fs";
import { dataDirLayout, MAX_SOCKET_PATH_BYTES } from "../../config/data-dir-layout.js";
import { isContainerModel, isRemoteModel } from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import { registryLoginSources } from "../../config/setup-and-registries.js";
import {
  type Diagnostic,
  failedDiagnostic,
  okDiagnostic,
  problemsOrOk,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import { nearestExistingPath } from "../../util/files.js";
import { shellQuote } from "../../util/shell-quote.js";
import { formatBytes, MIB } from "../../util/units.js";

const CHECK = "folders";
const FEW_INODES = 10_000;

function statIfPossible(path: string): Stats | undefined {
  try {
    return statSync(path);
  } catch {
    return undefined;
  }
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
  const shared = [
    layout.socketsDir,
    layout.runsDir,
    layout.invocationsDir,
    layout.transfersDir,
    layout.backendsDir,
    layout.logsDir,
  ];
  const sockets = (["launcher", "gateway"] as const).map(layout.controlSocket);
  const keyFiles = Object.values(config.models).flatMap(
    (model) => (isRemoteModel(model) ? model.api_key_file : isContainerModel(model) && model.hub_token_file) || [],
  );
  for (const entries of [config.setup.registries, config.remotes])
    keyFiles.push(...registryLoginSources(entries, "file").map(([, file]) => file));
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
