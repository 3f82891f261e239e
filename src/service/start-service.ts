import { chmodSync, existsSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { FastifyInstance } from "fastify";
import type { Logger } from "pino";
import { type DataDirLayout, dataDirLayout, type ServiceName } from "../config/data-dir-layout.js";
import { loadConfig } from "../config/load.js";
import { planReload } from "../config/plan-reload.js";
import type { Config } from "../config/schema.js";
import { AgentboxError } from "../contract/errors.js";
import { isDiskFull } from "../util/disk-space.js";
import { errorMessage, hasErrnoCode } from "../util/errors.js";
import { ensureDir } from "../util/files.js";
import { assertNotHalfRestored } from "./backup-markers.js";
import { releaseDiskReserve } from "./disk-reserve.js";
import { tryLock } from "./file-lock.js";
import { createLogger } from "./logging.js";
import { apiSocketAndLogModes } from "./socket-and-log-modes.js";

/** Every call has a connection of its own, and a Unix socket refuses those that do not fit in its queue. */
const SOCKET_BACKLOG = 4096;

/** Reads the config's file again. All parts of a process share one `config`, so that object is changed in place. */
function reloadConfig(config: Config, log: Logger, onReloaded: (before: Config) => void): void {
  let wanted: Config;
  try {
    wanted = loadConfig(config.file);
  } catch (error) {
    log.error(`the config was not reloaded, and the previous one stays in force: ${errorMessage(error)}`);
    return;
  }
  const before = { ...config };
  const { config: next, needsRestart } = planReload(before, wanted);
  for (const key of Object.keys(before)) if (!(key in next)) Reflect.deleteProperty(config, key);
  Object.assign(config, next);
  onReloaded(before);
  if (needsRestart.length === 0) log.info("the config was reloaded");
  else
    log.warn({ keys: needsRestart }, `the config was reloaded, but a restart is needed for ${needsRestart.join(", ")}`);
}

export interface ServiceContext {
  /** A reload replaces its members, so read them at each use instead of keeping them. */
  config: Config;
  layout: DataDirLayout;
  log: Logger;
}

/** A process's control API, and how to release its resources. Closing leaves running agents alone. */
export interface Service {
  app: FastifyInstance;
  /** Called once the config has changed from `before`. */
  reloaded?(before: Config): void;
  close(): Promise<void> | void;
}

export interface RunningService {
  reload(): void;
  close(): Promise<void>;
}

export function prepareFolders(layout: DataDirLayout, name: ServiceName): void {
  try {
    // Others may pass through, to reach a workspace that was handed to them, but cannot list it.
    if (!existsSync(layout.dataDir)) ensureDir(layout.dataDir, 0o711);
    // Only a running server can give the space back.
    if (isDiskFull(layout.dataDir)) releaseDiskReserve(layout, "tasks");
    // Users pass through to api.sock. Each socket's own mode says who may connect.
    ensureDir(layout.controlDir, 0o751);
    for (const dir of [
      layout.privateDir(name),
      layout.socketsDir,
      layout.runsDir,
      layout.invocationsDir,
      layout.transfersDir,
    ]) {
      ensureDir(dir, 0o700);
    }
  } catch (cause) {
    if (!hasErrnoCode(cause, "EACCES", "EPERM", "EROFS", "ENOTDIR", "EEXIST")) throw cause;
    const sentence = `data_dir ${layout.dataDir} is not a folder that this user can write; fix its owner or choose another.`;
    throw new AgentboxError("invalid_state", sentence, { cause });
  }
}

/** Starts one of the three processes: its folders, its lock, then its control socket. */
export async function startService(
  name: ServiceName,
  config: Config,
  create: (context: ServiceContext) => Promise<Service> | Service,
  log = createLogger(name),
): Promise<RunningService> {
  const layout = dataDirLayout(config.data_dir);
  assertNotHalfRestored(layout);
  prepareFolders(layout, name);
  const unlock = tryLock(join(layout.privateDir(name), "lock"));
  if (!unlock) {
    const sentence = `An agentbox ${name} is already running on ${layout.dataDir}; stop it first, or use another data_dir.`;
    throw new AgentboxError("already_running", sentence);
  }
  const running = await serveOnControlSocket(name, { config, layout, log }, create);
  return {
    reload: running.reload,
    close: async (): Promise<void> => {
      await running.close();
      unlock();
    },
  };
}

/** Creates a service and has it listen. The caller sees to it that no other copy uses the same folders. */
export async function serveOnControlSocket(
  name: ServiceName,
  context: ServiceContext,
  create: (context: ServiceContext) => Promise<Service> | Service,
): Promise<RunningService> {
  const { config, layout, log } = context;
  const service = await create(context);
  const path = layout.controlSocket(name);
  rmSync(path, { force: true });
  // Nobody else can connect before the chmod, whatever the umask.
  await service.app.ready();
  const umask = process.umask(0o022);
  await service.app.listen({ path, backlog: SOCKET_BACKLOG }).finally(() => process.umask(umask));
  chmodSync(path, name === "server" ? apiSocketAndLogModes(config).apiSocket : 0o600);
  log.info({ socket: path }, "listening");
  return {
    reload: (): void => reloadConfig(config, log, (before) => service.reloaded?.(before)),
    close: async (): Promise<void> => {
      await service.app.close();
      await service.close();
    },
  };
}
