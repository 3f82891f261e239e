import { readFileSync } from "node:fs";
import { join, resolve } from "node:path";
import { PACKAGE_ROOT } from "../../util/package-root-and-version.js";
import { assertSimplePath, type FileTextByPath, type InstallPaths, isInsideFolder } from "./install-paths.js";

export interface NodeAndPackagePaths {
  node: string;
  packageDir: string;
}

export const CURRENT_PROGRAM_PATHS: NodeAndPackagePaths = { node: process.execPath, packageDir: resolve(PACKAGE_ROOT) };

const UNIT_DIR = "/etc/systemd/system";
const HEADER = "# Written by `agentbox service install`, which replaces it. Change a unit with `systemctl edit`.\n";
const HOMES = ["/home", "/root", "/run/user"];
const TEMPORARY = ["/tmp", "/var/tmp"];

/** The units with their account and folders, from the templates in deploy/systemd. */
export function renderSystemdFiles(
  installation: InstallPaths,
  { node, packageDir }: NodeAndPackagePaths,
  dockerGroup: string,
): FileTextByPath {
  assertSimplePath("Node.js", node);
  assertSimplePath("agentbox itself", packageDir);
  const values: Record<string, string> = {
    NODE: node,
    PACKAGE: packageDir,
    CONFIG: installation.configFile,
    DATA: installation.dataDir,
    SECRETS: installation.secretsDir,
    DOCKER_SOCKET: installation.dockerSocket,
    DOCKER_GROUP: dockerGroup,
  };
  const fill = (name: string): string =>
    readFileSync(join(PACKAGE_ROOT, "deploy", "systemd", name), "utf8").replace(
      /@([A-Z_]+)@/g,
      (whole, key: string) => values[key] ?? whole,
    );
  const units = ["launcher", "gateway", "server"].map((name) => [
    `${UNIT_DIR}/agentbox-${name}.service`,
    `${HEADER}${fill(`agentbox-${name}.service`)}\n${fill("common.conf")}`,
  ]);
  return {
    [`${UNIT_DIR}/agentbox.service`]: HEADER + fill("agentbox.service"),
    ...Object.fromEntries(units),
    "/etc/sysusers.d/agentbox.conf": fill("sysusers.conf"),
    "/etc/tmpfiles.d/agentbox.conf": fill("tmpfiles.conf"),
  };
}

/** The paths that a process needs and its unit hides from it, with ProtectHome or PrivateTmp. */
export function neededPathsHiddenByUnits(
  installation: InstallPaths,
  { node, packageDir }: NodeAndPackagePaths,
): string[] {
  const { configFile, dataDir, secretsDir, reads } = installation;
  const under = (folders: string[], paths: string[]): string[] =>
    paths.filter((path) => folders.some((folder) => isInsideFolder(folder, path)));
  const needed = [node, packageDir, configFile, dataDir, secretsDir, ...reads.gateway, ...reads.server];
  return [...under([...HOMES, ...TEMPORARY], needed), ...under(TEMPORARY, reads.launcher)];
}
