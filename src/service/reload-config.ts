import type { Logger } from "pino";
import { loadConfig } from "../config/load.js";
import { planReload } from "../config/reload.js";
import type { Config } from "../config/schema.js";
import { messageOf } from "../util/errors.js";

/** Reads the config's file again. All parts of a process share one `config`, so that object is changed in place. */
export function reloadConfig(config: Config, log: Logger, onReloaded: (before: Config) => void): void {
  let wanted: Config;
  try {
    wanted = loadConfig(config.file);
  } catch (error) {
    log.error(`the config was not reloaded, and the previous one stays in force: ${messageOf(error)}`);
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
