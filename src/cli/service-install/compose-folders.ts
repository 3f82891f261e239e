import { chmodSync, chownSync, existsSync, mkdirSync, realpathSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { dataDirLayout } from "../../config/data-dir-layout.js";
import type { ServiceAccount } from "./account.js";
import { type InstallationPaths, throwInvalidConfig } from "./installation.js";

/**
 * A container sees a mounted symlink as a plain folder, so it would miss that the target is `local_only`, for example.
 */
export function assertPathsMountable({ configFile, secretsDir, dataDir, reads }: InstallationPaths): void {
  const needed = [configFile, ...Object.values(reads).flat()];
  const missing = needed.find((path) => !existsSync(path));
  if (missing)
    throwInvalidConfig(
      `The config names ${missing}, which does not exist or which you cannot access; create it, or remove it from the config.`,
    );
  for (const path of [...needed, ...[secretsDir, dataDir].filter(existsSync)]) {
    const real = realpathSync(path);
    if (real !== path)
      throwInvalidConfig(`${path} passes through a link, which a container would not see; write ${real} instead.`);
  }
}

function makeFolder(path: string, mode: number, { uid, gid }: ServiceAccount): void {
  if (existsSync(path)) return;
  mkdirSync(path, { recursive: true });
  chownSync(path, uid, gid);
  chmodSync(path, mode);
}

/** Creates the folders that compose.yaml mounts. Docker would otherwise create them, owned by root. */
export function createComposeFolders(
  { dataDir, secretsDir }: InstallationPaths,
  account: ServiceAccount,
  self: ServiceAccount,
): void {
  const layout = dataDirLayout(dataDir);
  makeFolder(dataDir, 0o711, account);
  const owner = statSync(dataDir).uid;
  if (owner !== account.uid) {
    throwInvalidConfig(
      `data_dir ${dataDir} belongs to uid ${owner}, not ${account.uid}; use a new folder, or that uid as --user.`,
    );
  }
  makeFolder(layout.logsDir, 0o700, account);
  for (const name of ["launcher", "gateway", "server"] as const) makeFolder(layout.privateDir(name), 0o700, account);
  // Set-group-id, so that the gateway can read any key file that is put there.
  makeFolder(secretsDir, 0o2750, { uid: self.uid, gid: account.gid });
  writeFileSync(join(secretsDir, "gateway.env"), "", { flag: "a", mode: 0o600 });
}
