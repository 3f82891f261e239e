import { mkdirSync, mkdtempSync, readFileSync, realpathSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { onTestFinished } from "vitest";
import { runStep } from "../../src/helper/run-step.js";
import { git, makeRepo } from "./repos.js";

/** Runs a helper step in this process. A failure is thrown with its `code`. */
export async function step(name, request) {
  const given = await runStep(name, request);
  if ("result" in given) return given.result;
  throw Object.assign(new Error(given.error, { cause: new Error(given.detail) }), { code: given.code });
}

/** The helper's steps on the host, in a folder that lasts for one test. `root` is its repos_root. */
export function pipeline() {
  const dir = realpathSync(mkdtempSync(join(tmpdir(), "agentbox-git-")));
  onTestFinished(() => rmSync(dir, { recursive: true, force: true }));
  const root = join(dir, "repos");
  mkdirSync(root);
  const roots = [{ path: root, real: root }];
  let count = 0;
  const folder = (...parts) => {
    const path = join(dir, `folder-${count++}`);
    mkdirSync(join(path, ...parts), { recursive: true });
    return path;
  };
  const resolve = (path, ref?) => step("resolve", { roots, path, ref });

  async function begin(path, ref?, { uncommitted = false } = {}) {
    const { repository, commit: head } = await resolve(path, ref);
    const [into, results] = [folder("pack"), folder("pack")];
    const { warnings, shallow, lfs, refs } = await step("snapshot", { roots, repository, commit: head, into });
    const store = { objects: [into, results], results, bases: [head], shallow, lfs };
    const captured =
      uncommitted && (await step("capture", { roots, repository, parent: head, into, maxFileBytes: 1 << 20 }));
    const base = captured ? captured.commit : head;
    if (captured) warnings.push(...captured.warnings);
    const access = { roots, repository, writable: repository.common_dir };
    const deliver = (commit, options = {}) =>
      step("deliver", { ...access, store, handle: "task", branch: "agent/task", commit, ...options });
    const deleteBranch = (force = false) => step("delete-branch", { ...access, branch: "agent/task", force });

    async function startRun(parent) {
      const runDir = folder();
      const patchFile = join(folder(), "diff");
      const checkout = (options = {}) =>
        step("checkout", { store, runDir, commit: parent, refs, branch: "agent/task", ...options });
      await checkout();
      const limits = { maxFileBytes: 1 << 20, maxPatchBytes: 1 << 20 };
      const collect = (options = {}) =>
        step("collect", { store, runDir, parent, message: "Task", date: 1.7e9, patchFile, ...limits, ...options });
      /** Collects and delivers. `changed` is what the user's own git sees on the branch. */
      const finish = async (options = {}) => {
        const collected = await collect(options);
        if (!collected.commit) return { ...collected, changed: [] };
        const { branch } = await deliver(collected.commit);
        const lines = git(path, "diff-tree", "-r", "--name-status", base, branch).split("\n");
        return { ...collected, changed: lines.map((line) => line.replace("\t", " ")) };
      };
      const patch = () => readFileSync(patchFile, "utf8");
      return { runDir, workspace: join(runDir, "workspace"), checkout, collect, finish, patch };
    }
    return { base, store, warnings, deliver, deleteBranch, startRun, ...(await startRun(base)) };
  }

  const repo = (files?, ...initFlags) => makeRepo(join(root, `repo-${count++}`), files, ...initFlags);
  return { dir, root, roots, repo, resolve, begin };
}

/** A new repository with these files, checked out for a run. */
export async function taskOn(files?) {
  const { dir, repo, begin } = pipeline();
  const path = repo(files);
  return { dir, repo: path, ...(await begin(path)) };
}
