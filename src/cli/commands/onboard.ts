import { execFileSync } from "node:child_process";
import { lstatSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import { chooseProjectFile, type ProjectFileText, parseProjectFile } from "../../config/project-file.js";
import { readTextFile } from "../../config/text-file.js";
import { REPOSITORY_FILE_LIMITS } from "../../config/yaml-file.js";
import { AgentboxError, EXIT_CODES } from "../../contract/errors.js";
import type { FileTextOrProblem } from "../../contract/internal/launcher-api.js";
import type { Request } from "../../contract/public/api.js";
import type { OnboardResult } from "../../contract/public/onboard-api.js";
import { PROJECT_FILE_NAME, PROJECT_FILE_NAMES } from "../../contract/public/project-file-names.js";
import { errorMessage } from "../../util/errors.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { checkExitCode } from "../operations/exit-codes.js";
import { flagsToRequest } from "../operations/flags-to-request.js";
import { addRequestFlags, listRequestFields } from "../operations/request-flags.js";
import { createProgressPrinter, printToStderr } from "../output.js";
import { renderOnboarding } from "../render/onboarding.js";
import { onInterrupt } from "../signals.js";
import { updateProjectFileText } from "../update-project-file.js";

/** Undefined where there is no working tree. The daemon then says what is wrong, or uses the committed file. */
function topFolderOf(folder: string): string | undefined {
  try {
    const top = execFileSync("git", ["-C", folder, "rev-parse", "--show-toplevel"], {
      encoding: "utf8",
      stdio: "pipe",
    });
    return top.replace(/\n$/, "");
  } catch {
    return undefined;
  }
}

/** A repository could point a symlink anywhere, so only a regular file is read or written. */
function readRegularFile(path: string): FileTextOrProblem | undefined {
  const stats = lstatSync(path, { throwIfNoEntry: false });
  if (!stats) return undefined;
  if (!stats.isFile()) return { problem: "is not a regular file" };
  return { text: readTextFile(path, "invalid_request", REPOSITORY_FILE_LIMITS.maxBytes) };
}

/** The working tree's project file, or an empty one. It is checked here, since the daemon is not told its name. */
function readProjectFile(top: string): ProjectFileText {
  const files = Object.fromEntries(PROJECT_FILE_NAMES.map((name) => [name, readRegularFile(join(top, name))]));
  const file = chooseProjectFile(files) ?? { name: PROJECT_FILE_NAME, text: "" };
  parseProjectFile(file);
  return file;
}

function saveProjectFile(top: string, result: OnboardResult): string {
  const { name, text } = readProjectFile(top);
  const path = join(top, name);
  const updated = updateProjectFileText(text, result);
  try {
    if (updated !== text) writeFileSync(path, updated);
  } catch (cause) {
    throw new AgentboxError("invalid_request", `Cannot write ${path}: ${errorMessage(cause)}.`, { cause });
  }
  return path;
}

export default function defineOnboardCommand(command: Command): void {
  const fields = listRequestFields("onboard_repository").filter(({ name }) => name !== "project_file");
  const flags = addRequestFlags(command, fields);
  command.option("--write", "Save the detected settings in .agentbox.yaml; settings already there are kept");
  command.action(async ({ write }: { write?: boolean }) => {
    const request = (await flagsToRequest(fields, flags(), {})) as Request<"onboard_repository">;
    const top = topFolderOf(request.repo_path ?? ".");
    const { config, upload } = readGlobalFlags(command);
    const { call } = createClient({ config, upload });
    const show = createProgressPrinter();
    let handle: string | undefined;
    onInterrupt((exitCode) => {
      printToStderr("Stopping.");
      void Promise.allSettled([handle && call("cancel_check", { handle })]).then(() => process.exit(exitCode));
    });
    const result = await call(
      "onboard_repository",
      { ...request, project_file: top && readProjectFile(top).text },
      {
        onProgress: (progress) => {
          ({ handle } = progress);
          show(progress);
        },
      },
    );
    const written = write && top ? saveProjectFile(top, result) : undefined;
    if (write && !written) printToStderr("There is no working tree to save .agentbox.yaml in.");
    printResult(command, { ...result, written }, renderOnboarding(result, written));
    process.exitCode = result.check ? checkExitCode(result.check) : EXIT_CODES.checksFailed;
  });
}
