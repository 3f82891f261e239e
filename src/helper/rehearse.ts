import { mkdirSync, mkdtempSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { makeGitDir } from "./git/git-dir.js";
import { removeTrees } from "./program.js";
import { type StepName, type StepRequest, type StepResult, WORKSPACE_FOLDER } from "./protocol.js";
import { answer } from "./steps.js";

const LIMIT_BYTES = 1 << 20;

async function step<S extends StepName>(name: S, request: StepRequest<S>): Promise<StepResult<S>> {
  const answered = await answer(name, request);
  if ("error" in answered) throw new Error(`The ${name} step does not work here: ${JSON.stringify(answered)}`);
  return answered.result as StepResult<S>;
}

/** Takes a tiny task through its five steps, so that the heap snapshot holds their code compiled. */
export async function rehearse(): Promise<void> {
  const dir = mkdtempSync(join(tmpdir(), "rehearsal-"));
  const [path, copied, results, runDir] = [
    join(dir, "repo"),
    join(dir, "copied"),
    join(dir, "results"),
    join(dir, "run"),
  ];
  for (const folder of [join(copied, "pack"), join(results, "pack"), runDir]) mkdirSync(folder, { recursive: true });
  const git = makeGitDir(join(path, ".git"), { like: "", bare: false }).with({ workTree: path });
  writeFileSync(join(path, "file"), "before\n");
  await git.text(["add", "file"]);
  await git.text(["commit", "--message=Begin"]);

  const roots = [{ path, real: path }];
  const { repository, commit: parent } = await step("resolve", { roots, path, files: ["file"] });
  const { shallow, lfs, refs } = await step("snapshot", { roots, repository, commit: parent, into: copied });
  const store = { objects: [copied, results], results, bases: [parent], shallow, lfs };
  await step("checkout", { store, runDir, commit: parent, refs });
  writeFileSync(join(runDir, WORKSPACE_FOLDER, "file"), "after\n");
  const limits = { maxFileBytes: LIMIT_BYTES, maxPatchBytes: LIMIT_BYTES };
  const made = { parent, message: "Change", date: 0, patchFile: join(dir, "patch") };
  const { commit = parent } = await step("collect", { store, runDir, ...made, ...limits });
  const target = { roots, repository, writable: repository.common_dir, handle: "task", branch: "agent/task" };
  await step("deliver", { ...target, store, commit });
  await removeTrees(dir);
}
