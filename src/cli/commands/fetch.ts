import type { Command } from "commander";
import { createClient } from "../../client/client.js";
import type { FetchResult } from "../../client/fetch-types.js";
import { EXIT_CODES } from "../../contract/errors.js";
import { printResult, readGlobalFlags } from "../command-helpers.js";
import { resolveFolderFlag } from "../operations/flags-to-request.js";
import { createProgressPrinter } from "../output.js";
import { shortSha } from "../render/format.js";

function renderFetchResult({ repo, branches, failed, warnings }: FetchResult): string {
  const lines = [
    ...branches.map(({ branch, commit, updated }) =>
      updated ? `Fetched ${branch} (${shortSha(commit)}) into ${repo}.` : `${branch} in ${repo} is up to date.`,
    ),
    ...warnings.map(({ message }) => `Warning: ${message}`),
    ...failed.map(({ handle, error }) => `${handle} was not fetched: ${error}`),
  ];
  return lines.join("\n") || `There is nothing to fetch into ${repo}.`;
}

export default function defineFetchCommand(command: Command): void {
  command
    .argument("[handle]", "A handle or a branch (default: every task of this repository that has ended)")
    .option("--repo, --repo-path <folder>", "The repository or a folder in it (default: the current folder)")
    .action(async (handle: string | undefined, { repoPath }: { repoPath?: string }) => {
      const request = { handle, repo_path: repoPath === undefined ? undefined : resolveFolderFlag(repoPath) };
      const { fetchBranches } = createClient({ config: readGlobalFlags(command).config });
      const result = await fetchBranches(request, { onProgress: createProgressPrinter() });
      printResult(command, result, renderFetchResult(result));
      if (result.failed.length > 0) process.exitCode = EXIT_CODES.failed;
    });
}
