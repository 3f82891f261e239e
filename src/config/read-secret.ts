import { AgentboxError, type ErrorCode } from "../contract/errors.js";
import { readTextFile } from "./text-file.js";

/** As copied from an env file: `NAME=value`, or the value with its quotes. Base64 has `=` only at its end. */
const ENV_FILE_SYNTAX = /^[A-Z][A-Z\d]*(_[A-Z\d]+)+=[^=]|^(["']).*\2$/;

/** Whether a text could be a key or a token, with nothing around it. */
export function isWellFormedToken(text: string): boolean {
  return /^[!-~]+$/.test(text) && !ENV_FILE_SYNTAX.test(text);
}

/** `owner` starts the sentence of an error. A file is read every time, so that its secret can be rotated. */
export function readSecret(
  owner: string,
  what: "key" | "token" | "password",
  { variable = "", file }: { variable?: string | undefined; file?: string | undefined },
  code: ErrorCode,
): string {
  const secret = (file ? readTextFile(file, code) : process.env[variable])?.trim();
  if (secret && (what === "password" ? /^\P{Cc}+$/u.test(secret) : isWellFormedToken(secret))) return secret;
  const state = secret ? `holds more than a ${what}` : file ? "is empty" : "is not set for the gateway";
  const advice = file ? `put the ${what} alone in that file` : `set it to the ${what} and restart agentbox`;
  throw new AgentboxError(
    code,
    `${owner} needs a ${what}, but ${file ?? `the variable ${variable}`} ${state}; ${advice}.`,
  );
}
