import type { ModelConfig } from "../config/models.js";
import { SANDBOX } from "../contract/internal/sandbox-paths.js";
import type { Agent, Launch, LaunchOptions } from "./agent.js";
import { concludeAgy, readAgyEvent } from "./antigravity-events.js";
import { agySteps } from "./antigravity-steps.js";
import { afterShell, configFiles, flag, PATIENCE_MS, providerName, slashPrompt } from "./launching.js";

const EFFORTS = ["low", "medium", "high", "xhigh", "max"];
const GIVEN = `${SANDBOX.agentConfig}/given`;

/**
 * All of `.gemini` is kept for a resume, and the guide and skills are read from there. So they are moved in at each
 * start, in place of whatever an earlier run left.
 */
const FURNISH = `rm -rf ~/.gemini/GEMINI.md ~/.gemini/config/skills; [ -d ${GIVEN} ] && cp -R ${GIVEN}/* ~/.gemini/`;

/** agy refuses an effort other than the one in the model's name. */
function efforts(model: ModelConfig): string[] {
  const named = EFFORTS.filter((effort) => "model_name" in model && model.model_name.endsWith(`-${effort}`));
  return named.length > 0 ? named : EFFORTS;
}

function launch(options: LaunchOptions): Launch {
  const { token, firstRun, sessionId, resume, guide, effort, skill, schema } = options;
  const model = providerName(options);
  return {
    argv: afterShell(FURNISH, [
      SANDBOX.agy,
      ...["--input-format", "stream-json", "--output-format", "stream-json", "--dangerously-skip-permissions"],
      ...["--print-timeout", `${PATIENCE_MS / 1000}s`, "--model", model],
      ...["--project", `agentbox-${firstRun}`, "--add-dir", SANDBOX.workspace],
      ...(skill ? [] : ["--disable-slash-commands"]),
      ...flag("--conversation", resume ? sessionId : undefined),
      ...flag("--effort", effort),
      ...flag("--json-schema", schema),
    ]),
    env: {
      AGY_CLI_DISABLE_AUTO_UPDATE: "true",
      AGY_LLM_GATEWAY_URL: `${SANDBOX.baseUrl}/v1`,
      AGY_LLM_GATEWAY_API_KEY: token,
      AGY_LLM_GATEWAY_WIRE_PROTOCOL: "openai",
      AGY_LLM_GATEWAY_MODELS: model,
      AGY_LLM_GATEWAY_TIER_PRO: model,
      AGY_LLM_GATEWAY_TIER_FLASH: model,
      AGY_LLM_GATEWAY_TIER_FLASH_LITE: model,
    },
    homeFiles: configFiles({
      ...(guide && { "given/GEMINI.md": guide }),
      ...(skill && { [`given/config/skills/${skill.name}/SKILL.md`]: skill.text }),
    }),
    // agy has no documented way to move this folder. The mount hides whatever set-up left there.
    sessionDir: ".gemini",
  };
}

export const antigravity: Agent = {
  efforts,
  lacksTurnLimit: true,
  launch,
  framePrompt: (task, skill) =>
    `${JSON.stringify({ event: "user", message: { content: slashPrompt(task, skill) } })}\n`,
  readEvent: readAgyEvent,
  stepsOf: agySteps,
  conclude: concludeAgy,
};
