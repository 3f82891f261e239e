import { existsSync, realpathSync } from "node:fs";
import { dirname } from "node:path";
import type { ServiceName } from "../../config/data-dir-layout.js";
import type { EnvVariables } from "../../config/locate.js";
import { weightsRoot } from "../../config/model-weights-dir.js";
import { isContainerModel, isRemoteModel } from "../../config/models.js";
import type { Config } from "../../config/schema.js";
import { registryLoginSources } from "../../config/setup-and-registries.js";
import { AgentboxError } from "../../contract/errors.js";

/** Where a system service keeps things, under systemd and Compose alike. */
export interface InstallPaths {
  configFile: string;
  dataDir: string;
  /** Holds `gateway.env` and key files. Only the gateway sees it. */
  secretsDir: string;
  dockerSocket: string;
  /** The paths in the config that each process must read, apart from the data and config folders. */
  reads: Record<ServiceName, string[]>;
}

/** Files to write, by path. */
export type FileTextByPath = Record<string, string>;

export const isInsideFolder = (folder: string, path: string): boolean =>
  `${path}/`.startsWith(folder.replace(/\/?$/, "/"));

export function throwInvalidConfig(sentence: string): never {
  throw new AgentboxError("invalid_config", sentence);
}

/** Unit files, tmpfiles.d and .env each have quoting rules of their own, and some settings have none. */
export function assertSimplePath(what: string, path: string): void {
  if (/^[\p{L}\p{N}_./@+-]+$/u.test(path)) return;
  throwInvalidConfig(`A service cannot have ${what} at ${path}; choose a path of letters, digits and . _ - + @ alone.`);
}

/** The first text in a parsed document that begins with `~` as a path would. */
function homePathIn(value: unknown): string | undefined {
  if (typeof value === "string") return /^~(\/|$)/.test(value) ? value : undefined;
  return value && typeof value === "object" ? Object.values(value).map(homePathIn).find(Boolean) : undefined;
}

/** Refuses a config that would mean something else to the service's account than to the person who installs it. */
export function assertConfigFitsService(file: string, written: Record<string, unknown>, env: EnvVariables): void {
  const homePath = homePathIn(written);
  if (homePath)
    throwInvalidConfig(`${file} holds ${homePath}, but the service has another home; write the whole path.`);
  if (!written.data_dir) throwInvalidConfig(`${file} must set data_dir for a service, such as /var/lib/agentbox.`);
  if (!written.owner && !written.users)
    throwInvalidConfig(`${file} must set owner or users, since a service owns no repository.`);
  const variable = ["AGENTBOX_DATA", "AGENTBOX_REPOS_ROOT"].find((name) => env[name]);
  if (variable) throwInvalidConfig(`A service does not see your ${variable}; unset it, and put its value in ${file}.`);
}

function dockerSocketOf({ DOCKER_HOST }: EnvVariables): string {
  if (!DOCKER_HOST) return "/var/run/docker.sock";
  if (DOCKER_HOST.startsWith("unix:///")) return DOCKER_HOST.slice("unix://".length);
  return throwInvalidConfig(
    `The launcher has no network, so DOCKER_HOST must be a unix:// socket and not ${DOCKER_HOST}.`,
  );
}

/** Whole folders, since a renewal replaces the files. Certbot's are links into a second folder. */
function certificateFolders({ http }: Config): string[] {
  const files = Object.values(http.tls ?? {});
  return [...files, ...files.filter(existsSync).map((file) => realpathSync(file))].map(dirname);
}

function pathsRead(config: Config): Record<ServiceName, (string | undefined)[]> {
  const models = Object.values(config.models);
  return {
    launcher: [
      ...config.repos_root,
      ...Object.values(config.users ?? {}).flatMap((user) => user.repos_root.map(({ path }) => path)),
      ...config.python_env_roots,
      config.setup.ca_bundle,
      config.agents.antigravity?.binary,
      ...models.map((model) => (isContainerModel(model) ? model.hub_token_file : undefined)),
      ...models.map((model) =>
        model.backend === "vllm" && model.model_dir ? weightsRoot(model.model_dir) : undefined,
      ),
      // The whole folder, since a model may be split into several files.
      ...models.map((model) =>
        model.backend === "llama_cpp" && model.model_file ? dirname(model.model_file) : undefined,
      ),
    ],
    gateway: [
      ...models.map((model) => (model.backend === "script" ? model.script : undefined)),
      Object.keys({ ...config.setup.registries, ...config.remotes }).length > 0 ? config.setup.ca_bundle : undefined,
    ],
    server: [...certificateFolders(config), config.skills_dir],
  };
}

/** Refuses a layout in which a key or the Docker socket would reach a process that must not have it. */
function assertSecretsIsolated(
  config: Config,
  { secretsDir, dockerSocket, dataDir, configFile, reads }: InstallPaths,
): void {
  const assertInSecrets = (what: string, file: string | undefined): void => {
    if (!file || isInsideFolder(secretsDir, file)) return;
    throwInvalidConfig(`The ${what} must be in ${secretsDir}, which only the gateway sees; move it there.`);
  };
  for (const [name, model] of Object.entries(config.models))
    if (isRemoteModel(model)) assertInSecrets(`api_key_file of model ${name}`, model.api_key_file);
  for (const [name, file] of registryLoginSources(config.setup.registries, "file"))
    assertInSecrets(`login file of registry ${name}`, file);
  for (const [name, file] of registryLoginSources(config.remotes, "file"))
    assertInSecrets(`token_file of remote ${name}`, file);
  const tlsFile = Object.values(config.http.tls ?? {}).find((file) => isInsideFolder(secretsDir, file));
  if (tlsFile)
    throwInvalidConfig(
      `The server reads ${tlsFile}, but only the gateway sees ${secretsDir}; give the files of http.tls a folder of their own.`,
    );
  const shared = [dataDir, dirname(configFile)];
  for (const path of [...shared, ...reads.launcher, ...reads.server]) {
    if (!isInsideFolder(path, secretsDir) && !isInsideFolder(secretsDir, path)) continue;
    throwInvalidConfig(
      `Only the gateway may see ${secretsDir}, but others need ${path}; move one, or choose with --secrets.`,
    );
  }
  const holder = [...shared, secretsDir, ...reads.gateway, ...reads.server].find((path) =>
    isInsideFolder(path, dockerSocket),
  );
  if (holder)
    throwInvalidConfig(`Only the launcher may see ${dockerSocket}, but others need ${holder}; use another folder.`);
}

export function resolveInstallPaths(config: Config, secretsDir: string, env: EnvVariables): InstallPaths {
  const given = [config.data_dir, dirname(config.file)];
  const beyond = (paths: (string | undefined)[]): string[] =>
    [...new Set(paths)].flatMap((path) => (path && !given.some((folder) => isInsideFolder(folder, path)) ? path : []));
  const { launcher, gateway, server } = pathsRead(config);
  const installation = {
    configFile: config.file,
    dataDir: config.data_dir,
    secretsDir,
    dockerSocket: dockerSocketOf(env),
    reads: { launcher: beyond(launcher), gateway: beyond(gateway), server: beyond(server) },
  };
  assertSimplePath("its config", config.file);
  assertSimplePath("data_dir", config.data_dir);
  assertSimplePath("its secrets", secretsDir);
  assertSimplePath("the Docker socket", installation.dockerSocket);
  assertSecretsIsolated(config, installation);
  return installation;
}
