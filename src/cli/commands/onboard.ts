import { execFileSync } from "node:child_process";
import { lstatSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { isMap, parseDocument, stringify } from "yaml";
import { createClient } from "../../client/client.js";
import { readTextFile } from "../../config/text-file.js";
import { AgentboxError, EXIT } from "../../contract/errors.js";
import type { Request } from "../../contract/public/api.js";
import type { OnboardResult, ToolchainUse } from "../../contract/public/onboard-api.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { checkExitCode } from "../operations/command-specs.js";
import { addRequestFlags, flagsToRequest, listRequestFields } from "../operations/request-flags.js";
import { createProgressPrinter, printToStderr } from "../output.js";
import {
  escapeNewlines,
  fieldLine,
  formatSeconds,
  joinLines,
  type MaybeLine,
  quoteUntrusted,
  shortSha,
} from "../render/format.js";
import { onInterrupt } from "../signals.js";

type Detected = Pick<OnboardResult, "projects" | "command" | "services" | "causes">;

const CHECKS_COMMENT = "The test command, run on the result of every task. Write `auto` to have agentbox detect it.";
const SERVICES_COMMENT =
  "Databases that are started empty for each agent and check. The names come from `services` in the config.";

function newFile({ projects, command }: Detected, services: string[]): string {
  const installs = projects.filter(({ install }) => install);
  const lines = [
    "# How agentbox sets this repository up and tests it. Tasks read this file from your last commit;",
    "# `agentbox onboard` also uses changes that you have not committed.",
    "",
    `# ${CHECKS_COMMENT}`,
    command === undefined ? "# checks: make test" : stringify({ checks: command }, { lineWidth: 0 }).trimEnd(),
    "",
    `# ${SERVICES_COMMENT}`,
    services.length > 0 ? `services: [${services.join(", ")}]` : "# services: [postgres, redis]",
    "",
    `# A command of your own to install dependencies with${installs.length > 0 ? ", in place of:" : "."}`,
    ...installs.map(({ folder, install }) => escapeNewlines(`#   ${folder && `in ${folder}: `}${install}`)),
    "# setup: make dependencies",
    "",
    "# For system libraries and other tools: a name from `images` in the config.",
    "# image: my-image",
  ];
  return `${lines.join("\n")}\n`;
}

/** A project file with the test command and the services that the tests asked for. What it already says is kept. */
export function updateProjectFileText(text: string, detected: Detected): string {
  const services = [...detected.services, ...detected.causes.flatMap(({ service }) => service ?? [])];
  const document = parseDocument(text);
  if (!isMap(document.contents)) return `${text.trim() && `${text.trimEnd()}\n\n`}${newFile(detected, services)}`;
  const set = (key: string, value: unknown, comment: string): void => {
    const name = Object.assign(document.createNode(key), { commentBefore: ` ${comment}`, spaceBefore: true });
    document.set(document.has(key) ? key : name, document.createNode(value, { flow: Array.isArray(value) }));
  };
  const needsChecks = !document.has("checks") && detected.command !== undefined;
  const needsServices = services.length > detected.services.length;
  if (needsChecks) set("checks", detected.command, CHECKS_COMMENT);
  if (needsServices) set("services", services, SERVICES_COMMENT);
  return needsChecks || needsServices ? document.toString({ lineWidth: 0, flowCollectionPadding: false }) : text;
}

const SHOWN_LINES = 30;

const lastLines = (text = ""): string => text.trimEnd().split("\n").slice(-SHOWN_LINES).join("\n");

function toolchainText({ tool, asked, source, used }: ToolchainUse): string {
  return `${tool} ${used ?? "is missing"}${asked ? ` (${source} asks for ${asked})` : ""}`;
}

function verdict({ check }: OnboardResult): string {
  if (!check) return "not found";
  if (check.kind === "setup_failed") return "not run";
  return `${check.passed ? "passed" : check.timed_out ? "timed out" : "failed"} in ${formatSeconds(check.duration_seconds)}`;
}

function nextStep({ check, causes }: OnboardResult, written: string | undefined): MaybeLine {
  const works = check?.passed && causes.length === 0;
  if (written)
    return `\nSaved ${escapeNewlines(written)}. ${works ? "Commit it, and every task runs these tests." : "Edit it, and run agentbox onboard again."}`;
  return works
    ? "\nGive a task --checks auto to run these tests, or save them for every task with agentbox onboard --write."
    : "\nagentbox onboard --write saves an .agentbox.yaml to edit. agentbox onboard uses your edits without a commit.";
}

function renderOnboarding(result: OnboardResult, written: string | undefined): string {
  const { projects, check, untrusted } = result;
  const testsFailed = check && !check.passed && check.kind !== "setup_failed";
  const outputs = joinLines([
    quoteUntrusted("The end of set-up's output", lastLines(untrusted.setup_output)),
    testsFailed && quoteUntrusted("The end of the tests' output", lastLines(check.untrusted.output_tail)),
  ]);
  return joinLines([
    outputs !== "" && `${outputs.slice(1)}\n`,
    `${escapeNewlines(result.repo)} at ${shortSha(result.commit)}:`,
    projects.length === 0 && fieldLine("project", "none recognised"),
    ...projects.map(({ ecosystem, folder }) => fieldLine("project", `${ecosystem} in ${folder || "the top folder"}`)),
    ...result.toolchains.map((use) => fieldLine("toolchain", toolchainText(use))),
    fieldLine("services", result.services.join(", ")),
    fieldLine(
      "set-up",
      `${untrusted.setup_output === undefined ? "done" : "failed"} in ${formatSeconds(result.setup_seconds)}`,
    ),
    fieldLine("command", result.command),
    fieldLine("tests", verdict(result)),
    check?.kind === "setup_failed" && fieldLine("error", check.error),
    ...result.warnings.map(({ message }) => fieldLine("warning", message)),
    ...result.causes.map(({ message }) => fieldLine("cause", message)),
    nextStep(result, written),
  ]);
}

/** Undefined where there is no working tree. The daemon then says what is wrong, or uses the committed file. */
function projectFileIn(folder: string): string | undefined {
  try {
    const top = execFileSync("git", ["-C", folder, "rev-parse", "--show-toplevel"], {
      encoding: "utf8",
      stdio: "pipe",
    });
    return join(top.replace(/\n$/, ""), ".agentbox.yaml");
  } catch {
    return undefined;
  }
}

/** A repository could point a symlink anywhere, so only a regular file is read or written. */
function read(path: string): string {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (stats && !stats.isFile()) throw new AgentboxError("invalid_request", `${path} is not a regular file.`);
  return stats ? readTextFile(path, "invalid_request") : "";
}

export default function defineOnboardCommand(command: Command): void {
  const fields = listRequestFields("onboard_repository").filter(({ name }) => name !== "project_file");
  const flags = addRequestFlags(command, fields);
  command.option("--write", "Save the detected settings in .agentbox.yaml; settings already there are kept");
  command.action(async ({ write }: { write?: boolean }) => {
    const request = (await flagsToRequest(fields, flags(), {})) as Request<"onboard_repository">;
    const file = projectFileIn(request.repo_path);
    const { call } = createClient({ config: readGlobalFlags(command).config });
    const show = createProgressPrinter();
    let handle: string | undefined;
    onInterrupt((exitCode) => {
      printToStderr("Stopping.");
      void Promise.allSettled([handle && call("cancel_check", { handle })]).then(() => process.exit(exitCode));
    });
    const result = await call(
      "onboard_repository",
      { ...request, project_file: file && read(file) },
      {
        onProgress: (progress) => {
          ({ handle } = progress);
          show(progress);
        },
      },
    );
    const written = write && file ? file : undefined;
    if (written) writeFileSync(written, updateProjectFileText(read(written), result));
    else if (write) printToStderr("There is no working tree to save .agentbox.yaml in.");
    printResult(command, { ...result, written }, renderOnboarding(result, written));
    process.exitCode = result.check ? checkExitCode(result.check) : EXIT.checksFailed;
  });
}
