import { existsSync, readFileSync } from "node:fs";
import { isAbsolute } from "node:path";
import { dataDirLayout } from "../config/data-dir-layout.js";
import { type Environment, locateConfig, xdgFolder } from "../config/locate.js";
import { parseObject, stringOf } from "../util/json.js";
import { resolvePath } from "../util/resolve-path.js";

const PLAIN_DATA_DIR = /^data_dir: +(?:["'](~?\/[^"'\\\n]+)["']|(~?\/[\w./@+-]+))(?: +#.*| *)$/m;

/** Whether a config is in force. One that was named counts even if it is missing, so that this gets reported. */
export function hasConfig(flag: string | undefined, env: Environment): boolean {
  return Boolean(flag || env.AGENTBOX_CONFIG) || existsSync(locateConfig(flag, env));
}

/** `data_dir`, where it is written plainly, as JSON, or not at all. Loading the YAML parser and the schemas would double a call's time. */
function plainDataDir(file: string, env: Environment): string | undefined {
  let text: string;
  try {
    text = readFileSync(file, "utf8").replace(/^\uFEFF|^ *#.*/gm, "");
  } catch {
    return undefined;
  }
  const json = parseObject(text);
  const hasModels = json ? "models" in json : /^models:/m.test(text);
  // A misspelt key, or a file that is no config, must be reported and not lead to another daemon.
  if (hasModels && !/data.?dir/i.test(json ? Object.keys(json).join() : text)) return xdgFolder("data", env);
  const [, quoted, bare] = PLAIN_DATA_DIR.exec(text) ?? [];
  const path = json ? stringOf(json.data_dir) : (quoted ?? bare);
  return path && /^~?\//.test(path) ? resolvePath(path) : undefined;
}

/** The data folder in force. A daemon that runs is found even while the rest of its config has a mistake. */
export async function findDataDir(flag: string | undefined, env: Environment): Promise<string> {
  if (env.AGENTBOX_DATA && isAbsolute(env.AGENTBOX_DATA)) return env.AGENTBOX_DATA;
  if (!env.AGENTBOX_DATA) {
    if (!hasConfig(flag, env)) return xdgFolder("data", env);
    const plain = plainDataDir(locateConfig(flag, env), env);
    if (plain && existsSync(dataDirLayout(plain).controlSocket("server"))) return plain;
  }
  const { loadConfig } = await import("../config/load.js");
  return loadConfig(flag, env).data_dir;
}
