import type { EnvVariables } from "../config/locate.js";
import { AgentboxError } from "../contract/errors.js";

/** Whether `repo_path` is a folder on this machine: as the option says, else `AGENTBOX_UPLOAD`, else after a login. */
export function isUploadModeEnabled(option: boolean | undefined, env: EnvVariables, fromLogin: boolean): boolean {
  if (option !== undefined) return option;
  const value = env.AGENTBOX_UPLOAD?.trim().toLowerCase();
  if (!value) return fromLogin;
  if (["1", "true", "yes", "on"].includes(value)) return true;
  if (["0", "false", "no", "off"].includes(value)) return false;
  throw new AgentboxError("invalid_config", "AGENTBOX_UPLOAD must be 1 or 0.");
}
