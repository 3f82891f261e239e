import { spawnSync } from "node:child_process";
import {
  chmodSync,
  chownSync,
  existsSync,
  mkdirSync,
  readFileSync,
  realpathSync,
  statSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { dataDirLayout } from "../../config/data-dir-layout.js";
import { AgentboxError } from "../../contract/errors.js";
import { SANDBOX_UID } from "../../contract/identifiers.js";
import { PACKAGE_ROOT } from "../../util/package-root-and-version.js";
import { type FileTextByPath, type InstallPaths, throwInvalidConfig } from "./install-paths.js";

interface ServiceAccount {
  uid: number;
  gid: number;
}

export function lookUpAccount(name: string): ServiceAccount | undefined {
  const numbers = /^(\d{1,9}):(\d{1,9})$/.exec(name)?.slice(1);
  const ask = (flag: string): string | null => spawnSync("id", [flag, "--", name], { encoding: "utf8" }).stdout;
  const [uid, gid] = numbers ?? [ask("-u"), ask("-g")];
  return uid && gid ? { uid: Number(uid), gid: Number(gid) } : undefined;
}

/** Who the containers run as: the one named, else `agentbox` when root installs, else whoever does. */
export function findServiceAccount(named: string | undefined, self: ServiceAccount): ServiceAccount {
  const name = named ?? (self.uid === 0 ? "agentbox" : `${self.uid}:${self.gid}`);
  const account = lookUpAccount(name);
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

/** A container sees a mounted symlink as a plain folder, so it could miss that the target is `local_only`. */
export function assertPathsMountable({ configFile, secretsDir, dataDir, reads }: InstallPaths): void {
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
  { dataDir, secretsDir }: InstallPaths,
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

export interface ComposeHostSettings {
  image: string;
  account: ServiceAccount;
  dockerGid: number;
}

const HEADER = "# Written by `agentbox service install --compose`, which replaces it.\n";

function readOnly(path: string): object {
  const literal = path.replaceAll("$", "$$$$");
  return { type: "bind", source: literal, target: literal, read_only: true };
}

/** A Compose project in `dir`: the shipped file, and the two that fit it to this host and config. */
export function renderComposeFiles(
  dir: string,
  installation: InstallPaths,
  { image, account, dockerGid }: ComposeHostSettings,
): FileTextByPath {
  const variables = {
    IMAGE: image,
    USER: `${account.uid}:${account.gid}`,
    CONFIG: installation.configFile,
    CONFIG_DIR: dirname(installation.configFile),
    DATA: installation.dataDir,
    SECRETS: installation.secretsDir,
    DOCKER_SOCKET: installation.dockerSocket,
    DOCKER_GID: dockerGid,
  };
  const lines = Object.entries(variables).map(([name, value]) => `AGENTBOX_${name}=${value}\n`);
  const services = Object.entries(installation.reads).map(([name, paths]) => [name, { volumes: paths.map(readOnly) }]);
  return {
    [join(dir, "compose.yaml")]: readFileSync(join(PACKAGE_ROOT, "compose.yaml"), "utf8"),
    [join(dir, ".env")]: HEADER + lines.join(""),
    [join(dir, "mounts.yaml")]: HEADER + stringify({ services: Object.fromEntries(services) }),
  };
}
