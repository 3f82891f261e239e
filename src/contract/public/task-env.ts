import { z } from "zod";

const SECRET_NAME = /KEY|TOKEN|SECRET|PASSW|AUTH(?!OR(_|$))|CREDENTIAL|PRIVATE|CERT/i;
const CODE_INJECTING_NAME =
  /^(LD_.*|DYLD_.*|BASH_.*|NODE_(OPTIONS|PATH)|ENV|PS4|PROMPT_COMMAND|SHELLOPTS|IFS|ZDOTDIR|GCONV_PATH|GLIBC_TUNABLES|PERL5?(OPT|LIB|DB)|PYTHON(PATH|HOME|STARTUP|USERBASE)|RUBY(OPT|LIB)|_?(JAVA_TOOL|JDK_JAVA|JAVA)_OPTIONS|BUN_OPTIONS|NPM_CONFIG_(NODE_OPTIONS|SCRIPT_SHELL)|GIT_(CONFIG|EXEC|SSH|EXTERNAL|PROXY|ASKPASS|EDITOR|PAGER).*)$/i;
const RESERVED_NAME =
  /^((AGENTBOX|ANTHROPIC|CLAUDE|CODEX|OPENAI|GROK|XAI|AGY|GEMINI)_.*|PATH|HOME|SHELL|XDG_RUNTIME_DIR|DBUS_SESSION_BUS_ADDRESS)$/i;

export const ENV_NAME_PATTERN = /^[A-Za-z_]\w{0,127}$/;

/** Why this variable may not be set in a sandbox, if there is a reason. A dummy value may have a secret's name. */
export function envNameProblem(name: string, { isDummyValue = false } = {}): string | undefined {
  if (!ENV_NAME_PATTERN.test(name)) return "is not a valid variable name";
  if (!isDummyValue && SECRET_NAME.test(name)) return "looks like a secret, which must not enter a sandbox";
  if (CODE_INJECTING_NAME.test(name)) return "can inject code into programs, so it cannot be set";
  if (RESERVED_NAME.test(name)) return "is set by agentbox and cannot be overridden";
  return undefined;
}

const MAX_VARIABLES = 64;
const MAX_VALUE_CHARS = 8192;

/** Variables that a caller adds to a sandbox. The server and the launcher both check them. */
export const taskEnvSchema = z.record(z.string(), z.string()).superRefine((env, context) => {
  if (Object.keys(env).length > MAX_VARIABLES) {
    context.addIssue({ code: "custom", message: `must hold at most ${MAX_VARIABLES} variables` });
  }
  for (const [name, value] of Object.entries(env)) {
    const badValue = value.includes("\0") || value.length > MAX_VALUE_CHARS;
    const message =
      envNameProblem(name) ?? (badValue ? `must be at most ${MAX_VALUE_CHARS} characters, with no NUL` : undefined);
    if (message) context.addIssue({ code: "custom", path: [name], message });
  }
});
