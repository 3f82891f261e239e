import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { stringify } from "yaml";
import { PACKAGE_ROOT } from "../../util/version.js";
import type { ServiceAccount } from "./account.js";
import type { FileTextByPath, InstallationPaths } from "./installation.js";

export interface ComposeHost {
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
  installation: InstallationPaths,
  { image, account, dockerGid }: ComposeHost,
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
