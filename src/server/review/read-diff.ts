import { createReadStream, existsSync } from "node:fs";
import { AgentboxError } from "../../contract/errors.js";
import { MAX_LISTED_DIFF_FILES } from "../../contract/internal/helper-constants.js";
import type { CollectedChanges } from "../../contract/internal/launcher-api.js";
import type { Diff, DiffFile } from "../../contract/public/dashboard-api.js";
import type { PatchRequest } from "../../contract/public/explain-api.js";
import { UNTRUSTED_NOTICE } from "../../contract/public/results.js";
import { printablePath } from "../../helper/fs-and-paths.js";
import type { Caller } from "../access/caller.js";
import type { ResultDeps } from "../results/result-without-untrusted.js";
import { findRequestedInvocation } from "../tasks/find-invocation.js";
import { findPatch } from "../tasks/read-task-output.js";
import { parsePatch } from "./parse-patch.js";

function withFlags(file: DiffFile, { flags }: CollectedChanges): DiffFile {
  const names = [file.path, file.old_path ?? file.path].map((path) =>
    printablePath(Buffer.from(path).toString("latin1")),
  );
  const codes = flags.filter(({ paths }) => names.some((name) => paths.includes(name))).map(({ code }) => code);
  return codes.length > 0 ? { ...file, flags: codes } : file;
}

/** The files of a run's patch, or with `offset` one of them with its lines. */
export async function readDiff(sources: ResultDeps, caller: Caller, request: PatchRequest): Promise<Diff> {
  const invocation = findRequestedInvocation(sources.store, caller, request);
  const { run, text } = findPatch(sources.store, invocation, request);
  const { collected } = run;
  const [changes, counted] =
    text === "diff"
      ? [collected?.changes, collected?.cut_patch_files]
      : [collected?.branch_changes, collected?.cut_branch_patch_files];
  const answer = (files: DiffFile[]): Diff => ({
    run_id: run.id,
    changes,
    untrusted: { notice: UNTRUSTED_NOTICE, files },
  });
  if (!collected || !changes?.files) return answer([]);
  const path = sources.layout.runFile(run.id, text);
  if (!existsSync(path))
    throw new AgentboxError("wrong_state", "This task's patch is no longer kept; use git diff on its branch.");

  const { offset } = request;
  const files: DiffFile[] = [];
  const stream = createReadStream(path, { encoding: "latin1", start: offset });
  for await (const file of parsePatch(stream, offset ?? 0, offset !== undefined)) {
    if (files.push(file) >= MAX_LISTED_DIFF_FILES) break;
  }
  // A patch that was cut short lacks its later files, and the end of the one that it stops in.
  const parsed = new Map(files.map((file) => [file.path, file]));
  const markIfCut = (file: DiffFile): DiffFile => {
    const whole = counted?.find(({ path }) => path === file.path) ?? file;
    return whole.insertions + whole.deletions > file.insertions + file.deletions ? { ...file, more_lines: true } : file;
  };
  const all =
    offset === undefined
      ? (counted?.map((file) => ({ ...parsed.get(file.path), ...file })) ?? files)
      : files.map(markIfCut);
  return answer(all.map((file) => withFlags(file, collected)));
}
