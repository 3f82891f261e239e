import { createInterface } from "node:readline";
import { Writable } from "node:stream";
import { findGivenOrEnvToken, parseToken } from "../../client/find-token.js";
import { readTextInput } from "../../client/read-text.js";
import { AgentboxError } from "../../contract/errors.js";
import { KIB } from "../../util/units.js";
import { printToStderr } from "../output.js";

function askWithoutEcho(question: string): Promise<string> {
  const nowhere = new Writable({ write: (_text, _encoding, done): void => done() });
  // This turns the terminal's echo off, so it comes before the question.
  const prompt = createInterface({ input: process.stdin, output: nowhere, terminal: true });
  process.stderr.write(question);
  return new Promise<string>((resolve) => {
    prompt.once("line", resolve).once("close", () => resolve(""));
  }).finally(() => {
    prompt.close();
    process.stderr.write("\n");
  });
}

/** The token for a login: from the variables unless `fromStdin`, or else from a prompt or a pipe. */
export async function readToken(origin: string, fromStdin: boolean): Promise<string> {
  const named = fromStdin ? undefined : findGivenOrEnvToken(undefined, process.env);
  if (named) {
    printToStderr(`Using the token in AGENTBOX_API_TOKEN${process.env.AGENTBOX_API_TOKEN?.trim() ? "" : "_FILE"}.`);
    return named;
  }
  const token = process.stdin.isTTY
    ? parseToken(await askWithoutEcho(`Token for ${origin} (it is not shown): `), "The answer")
    : parseToken(await readTextInput("-", { maxBytes: 4 * KIB, advice: "give only the token" }), "stdin");
  if (token) return token;
  const sentence =
    "No token was given; type it at the prompt, pipe it in, or set AGENTBOX_API_TOKEN. An admin makes one with `agentbox token create`.";
  throw new AgentboxError("invalid_request", sentence);
}
