import { chmodSync, mkdirSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { type Command, Option } from "commander";
import { readUnexpiredCertificate } from "../../config/listener-certificate.js";
import { loadConfig, readConfigAsWritten } from "../../config/load.js";
import type { Config } from "../../config/schema.js";
import { gatewaySecretEnvNames } from "../../config/user-and-model-lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import { buildImages } from "../../launcher/executors/docker/images/build-images.js";
import { buildDaemonImage } from "../../launcher/executors/docker/images/daemon-image.js";
import { CA_FILE_VARIABLES } from "../../service/ca-certificates.js";
import { errorMessage, hasErrnoCode } from "../../util/errors.js";
import { resolvePath } from "../../util/resolve-path.js";
import { shellQuote } from "../../util/shell-quote.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { printToStderr } from "../output.js";
import { INSTALL_HELM_CHART_ADVICE, refuseInCluster } from "../refuse-in-cluster.js";
import {
  assertPathsMountable,
  createComposeFolders,
  findServiceAccount,
  renderComposeFiles,
} from "../service-install/compose.js";
import {
  assertConfigFitsService,
  type FileTextByPath,
  type InstallPaths,
  resolveInstallPaths,
} from "../service-install/install-paths.js";
import { CURRENT_PROGRAM_PATHS, neededPathsHiddenByUnits, renderSystemdFiles } from "../service-install/systemd.js";

interface Flags {
  compose?: string;
  user?: string;
  root?: string;
  secrets?: string;
}

interface Outcome {
  files: FileTextByPath;
  next: string[];
}

function withInstallError(change: () => void): void {
  try {
    change();
  } catch (cause) {
    if (cause instanceof AgentboxError) throw cause;
    const advice = hasErrnoCode(cause, "EACCES", "EPERM") ? "run this with sudo" : "check that path";
    const sentence = `The service cannot be installed (${errorMessage(cause)}); ${advice}.`;
    throw new AgentboxError("invalid_state", sentence, { cause });
  }
}

function forSystemd(installation: InstallPaths, { root = "/", user }: Flags): Outcome {
  if (user) throw new AgentboxError("invalid_request", "--user goes with --compose; the units run as agentbox.");
  for (const path of neededPathsHiddenByUnits(installation, CURRENT_PROGRAM_PATHS)) {
    printToStderr(`Warning: the units hide homes and /tmp, so they will not find ${path}; move it, and install again.`);
  }
  const dockerGid = statSync(installation.dockerSocket, { throwIfNoEntry: false })?.gid;
  const files = Object.entries(renderSystemdFiles(installation, CURRENT_PROGRAM_PATHS, `${dockerGid ?? "docker"}`));
  return {
    files: Object.fromEntries(files.map(([path, text]) => [join(resolvePath(root), path), text])),
    next: [
      `agentbox images build --config ${installation.configFile}`,
      "systemd-sysusers agentbox.conf",
      "systemd-tmpfiles --create agentbox.conf",
      "systemctl daemon-reload",
      "systemctl enable agentbox",
      "systemctl restart agentbox",
    ],
  };
}

async function forCompose(config: Config, installation: InstallPaths, dir: string, user?: string): Promise<Outcome> {
  const self = { uid: process.getuid?.() ?? 0, gid: process.getgid?.() ?? 0 };
  const account = findServiceAccount(user, self);
  assertPathsMountable(installation);
  withInstallError(() => createComposeFolders(installation, account, self));
  await buildImages(config, printToStderr);
  const image = await buildDaemonImage(config, printToStderr);
  const dockerGid = statSync(installation.dockerSocket).gid;
  return {
    files: renderComposeFiles(dir, installation, { image, account, dockerGid }),
    next: [`docker compose --project-directory ${shellQuote(dir)} up --detach --wait`],
  };
}

/** The installer is not the account that will read the files, so it can only check their content and say who will. */
function describeCertificate({ http }: Config, { compose }: Flags): string[] {
  if (!http.tls) return [];
  try {
    readUnexpiredCertificate(http.tls);
  } catch (error) {
    printToStderr(`Warning: ${errorMessage(error)}`);
  }
  const files = [...new Set(Object.values(http.tls))].join(" and ");
  const group = compose ? "the group in AGENTBOX_USER (see .env)" : "the group agentbox";
  return [`The server reads ${files}, so let ${group} read them, and reload the config after each renewal.`];
}

async function install(command: Command, flags: Flags): Promise<void> {
  const config = loadConfig(readGlobalFlags(command).config);
  refuseInCluster(config, "service install", INSTALL_HELM_CHART_ADVICE);
  assertConfigFitsService(config.file, readConfigAsWritten(config.file), process.env);
  // The default is beside the config's folder, since all three processes see into that.
  const secretsDir = resolvePath(flags.secrets ?? `${dirname(config.file)}-secrets`);
  const installation = resolveInstallPaths(config, secretsDir, process.env);
  const { files, next } = flags.compose
    ? await forCompose(config, installation, resolvePath(flags.compose), flags.user)
    : forSystemd(installation, flags);
  withInstallError(() => {
    for (const [path, text] of Object.entries(files)) {
      mkdirSync(dirname(path), { recursive: true });
      writeFileSync(path, text);
      chmodSync(path, 0o644);
    }
  });

  const keys = gatewaySecretEnvNames(config);
  const envFile = join(installation.secretsDir, "gateway.env");
  const lines = [
    ...Object.keys(files).map((path) => `Wrote ${path}.`),
    ...(keys.length > 0 ? [`The gateway reads ${keys.join(" and ")} from ${envFile}, as NAME=value lines.`] : []),
    ...describeCertificate(config, flags),
    ...CA_FILE_VARIABLES.filter((name) => process.env[name]).map(
      (name) =>
        `The service does not see your ${name}; copy that file into ${installation.secretsDir}, and set ${name} to the copy in ${envFile}.`,
    ),
    `\nNext${process.getuid?.() === 0 ? ", as root" : ""}:`,
    ...next.map((line) => `  ${line}`),
  ];
  printResult(command, { files: Object.keys(files), secrets: installation.secretsDir, next }, lines.join("\n"));
}

export default function defineServiceInstallCommand(command: Command): void {
  command
    .option("--compose <dir>", "Build the images and write a Compose project there, instead of systemd units")
    .option("--user <account>", "With --compose, run as this name or UID:GID (default: you, or agentbox if root)")
    .addOption(new Option("--root <dir>", "Write the units under this folder instead of /").conflicts("compose"))
    .option("--secrets <dir>", "The folder for the gateway's API keys (default: <config folder>-secrets)")
    .action((flags) => install(command, flags));
}
