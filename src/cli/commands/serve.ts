import { once } from "node:events";
import { setTimeout as delay } from "node:timers/promises";
import { Argument, type Command, Option } from "commander";
import type { ServiceName } from "../../config/data-dir-layout.js";
import { loadConfig } from "../../config/load.js";
import { hasCode } from "../../contract/errors.js";
import { type RunningService, type Service, type ServiceContext, startService } from "../../service/service.js";
import { globalsOf } from "../command.js";
import { onHangup, onInterrupt } from "../signals.js";
import { onParentGone, reportToParent } from "../up/child.js";

type Create = (context: ServiceContext) => Promise<Service> | Service;

const ENTRY_POINTS: Record<ServiceName, () => Promise<Create>> = {
  server: async () => (await import("../../server/main.js")).createServer,
  launcher: async () => (await import("../../launcher/main.js")).createLauncher,
  gateway: async () => (await import("../../gateway/main.js")).createGateway,
};

const CLOSE_LIMIT_MS = 8000;
/** How long the process of a supervisor that was just killed may take to let go of its lock. */
const HANDOVER_MS = 2000;

async function startInTurn(name: ServiceName, configFlag: string | undefined): Promise<RunningService> {
  const turn = once(process, "message");
  const config = loadConfig(configFlag);
  const create = await ENTRY_POINTS[name]();
  await turn;
  for (const giveUpAt = Date.now() + HANDOVER_MS; ; await delay(100)) {
    try {
      return await startService(name, config, create);
    } catch (error) {
      if (!hasCode(error, "already_running") || Date.now() > giveUpAt) throw error;
    }
  }
}

async function serve(name: ServiceName, configFlag: string | undefined, supervised: boolean): Promise<void> {
  let running: RunningService | undefined;
  let closing = false;
  const stop = (): void => {
    if (closing) return;
    closing = true;
    void Promise.race([running?.close(), delay(CLOSE_LIMIT_MS)]).then(() => process.exit());
  };
  // One that comes during start-up may be for a change that was made after the file was read.
  let reloadOwed = false;
  const reload = (): void => {
    reloadOwed = !running;
    if (!closing) running?.reload();
  };
  const started = (service: RunningService): void => {
    running = service;
    if (reloadOwed) reload();
  };
  onInterrupt(stop);
  onHangup(reload);
  if (supervised) {
    onParentGone(stop);
    await reportToParent(startInTurn(name, configFlag).then(started));
    return;
  }
  try {
    started(await startService(name, loadConfig(configFlag), await ENTRY_POINTS[name]()));
  } catch (error) {
    // A half-started service may hold timers or sockets. Leave once the error has been printed.
    setImmediate(() => process.exit());
    throw error;
  }
}

export function define(command: Command): void {
  command
    .addArgument(new Argument("<process>").choices(Object.keys(ENTRY_POINTS)))
    .addOption(new Option("--supervised").hideHelp())
    .action((name, { supervised }) => serve(name, globalsOf(command).config, Boolean(supervised && process.send)));
}
