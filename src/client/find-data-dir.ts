import { existsSync } from "node:fs";
import { isAbsolute } from "node:path";
import { dataDirLayout } from "../config/data-dir-layout.js";
import { loadConfig, readConfigAsWritten } from "../config/load.js";
import { type EnvVariables, locateConfig, xdgFolder } from "../config/locate.js";
import type { Config } from "../config/schema.js";
import { readFileUpToLimit } from "../config/text-file.js";
import { absolutePathSchema } from "../config/value-schemas.js";
import { CONFIG_FILE_LIMITS } from "../config/yaml-file.js";
import { decodeText } from "../util/decode-text.js";

/** Whether a config is in force. One that was named counts even if it is missing, so that this gets reported. */
export function hasConfig(flag: string | undefined, env: EnvVariables): boolean {
  return Boolean(flag || env.AGENTBOX_CONFIG) || existsSync(locateConfig(flag, env));
}

export function loadConfigIfAny(flag: string | undefined): Config | undefined {
  return hasConfig(flag, process.env) ? loadConfig(flag) : undefined;
}

/** The `data_dir` of a config that has a mistake, unless the mistake may be in `data_dir` itself. */
function dataDirOfInvalidConfig(file: string, env: EnvVariables): string | undefined {
  try {
    const bytes = readFileUpToLimit(file, CONFIG_FILE_LIMITS.maxBytes);
    const text = (decodeText(bytes) ?? bytes.toString()).replace(/^ *#.*/gm, "");
    // A misspelt key, or a file that is no config at all, must not lead to the daemon in the default folder.
    if (!/data.?dir/i.test(text)) {
      return /^models:/m.test(text) || "models" in readConfigAsWritten(file, text) ? xdgFolder("data", env) : undefined;
    }
    // A syntax error may swallow the lines after it, so the line with `data_dir` is parsed on its own if there is one.
    return absolutePathSchema.safeParse(readConfigAsWritten(file, /^data_dir:.*/m.exec(text)?.[0] ?? text).data_dir)
      .data;
  } catch {
    return undefined;
  }
}

/** The data folder in force. A running daemon is found even while the rest of its config has a mistake. */
export function findDataDir(flag: string | undefined, env: EnvVariables): string {
  if (env.AGENTBOX_DATA && isAbsolute(env.AGENTBOX_DATA)) return env.AGENTBOX_DATA;
  if (!env.AGENTBOX_DATA && !hasConfig(flag, env)) return xdgFolder("data", env);
  try {
    return loadConfig(flag, env).data_dir;
  } catch (error) {
    const dataDir = !env.AGENTBOX_DATA && dataDirOfInvalidConfig(locateConfig(flag, env), env);
    if (dataDir && existsSync(dataDirLayout(dataDir).controlSocket("server"))) return dataDir;
    throw error;
  }
}
