import { execFileSync } from "node:child_process";
import { lstatSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import { readTextFile } from "../../config/text-file.js";
import { AgentboxError, EXIT_CODES } from "../../contract/errors.js";
import type { Request } from "../../contract/public/api.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { checkExitCode } from "../operations/command-specs.js";
import { flagsToRequest } from "../operations/flags-to-request.js";
import { addRequestFlags, listRequestFields } from "../operations/request-flags.js";
import { createProgressPrinter, printToStderr } from "../output.js";
import { renderOnboarding } from "../render/onboarding.js";
import { onInterrupt } from "../signals.js";
import { updateProjectFileText } from "../update-project-file.js";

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
    process.exitCode = result.check ? checkExitCode(result.check) : EXIT_CODES.checksFailed;
  });
}
