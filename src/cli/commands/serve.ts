import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { setFlagsFromString } from "node:v8";
import { Argument, type Command, Option } from "commander";
import type { ServiceName } from "../../config/data-dir-layout.js";
import { loadConfig } from "../../config/load.js";
import { hasCode } from "../../contract/errors.js";
import { type RunningService, type Service, type ServiceContext, startService } from "../../service/start-service.js";
import { retry } from "../../util/retry.js";
import { readGlobalFlags } from "../command-helpers.js";
import { reportReadyToSystemd } from "../notify-systemd.js";
import { onInterrupt, onReloadSignal } from "../signals.js";
import { onParentGone, reportStartupToParent } from "../up/child-process.js";

type Create = (context: ServiceContext) => Promise<Service> | Service;

const ENTRY_POINTS: Record<ServiceName, () => Promise<Create>> = {
  server: async () => (await import("../../server/main.js")).createServer,
  launcher: async () => (await import("../../launcher/main.js")).createLauncher,
  gateway: async () => (await import("../../gateway/main.js")).createGateway,
};

const CLOSE_LIMIT_MS = 8000;
/** After a supervisor is killed, its processes may take this long to release their locks. */
const LOCK_WAIT_MS = 2000;
/** V8 lets a heap grow to four times its live size before it collects, which a thousand runs make costly. */
const SMALL_HEAP_FLAG = "--heap-growing-percent=25";

async function startSupervised(name: ServiceName, configFlag: string | undefined): Promise<RunningService> {
  const toldToListen = once(process, "message");
  const config = loadConfig(configFlag);
  const create = await ENTRY_POINTS[name]();
  await toldToListen;
  const giveUpAt = Date.now() + LOCK_WAIT_MS;
  return retry(() => startService(name, config, create), {
    delayMs: (error) => (hasCode(error, "already_running") && Date.now() <= giveUpAt ? 100 : undefined),
  });
}

async function serve(name: ServiceName, configFlag: string | undefined, supervised: boolean): Promise<void> {
  let running: RunningService | undefined;
  let closing = false;
  const stop = (): void => {
    if (closing) return;
    closing = true;
    void Promise.race([running?.close(), delay(CLOSE_LIMIT_MS)]).then(() => process.exit());
  };
  // A SIGHUP during start-up is applied afterwards, since the file may have changed after it was read.
  let isReloadPending = false;
  const reload = (): void => {
    isReloadPending = !running;
    if (!closing) running?.reload();
  };
  const started = (service: RunningService): void => {
    running = service;
    if (isReloadPending) reload();
  };
  onInterrupt(stop);
  onReloadSignal(reload);
  if (supervised) {
    onParentGone(stop);
    await reportStartupToParent(startSupervised(name, configFlag).then(started));
    return;
  }
  try {
    const config = loadConfig(configFlag);
    if (config.executor === "kubernetes") setFlagsFromString(SMALL_HEAP_FLAG);
    started(await startService(name, config, await ENTRY_POINTS[name]()));
    await reportReadyToSystemd();
  } catch (error) {
    // A half-started service may hold timers or sockets. Leave once the error has been printed.
    setImmediate(() => process.exit());
    throw error;
  }
}

export default function defineServeCommand(command: Command): void {
  command
    .addArgument(new Argument("<process>").choices(Object.keys(ENTRY_POINTS)))
    .addOption(new Option("--supervised").hideHelp())
    .action((name, { supervised }) =>
      serve(name, readGlobalFlags(command).config, Boolean(supervised && process.send)),
    );
}
