import { join } from "node:path";
import type { LeftBehindAgentCommit } from "../../contract/internal/launcher-api.js";
import type { Warning } from "../../contract/public/results.js";
import { printablePath } from "../fs-and-paths.js";
import { openGitOnObjectStores } from "../git/git-dir.js";
import type { Git } from "../git/git-runner.js";
import { isContentMerged } from "../git/is-content-merged.js";
import { readObjectInfo } from "../git/plumbing-commands.js";
import { listTreeChanges } from "../git/tree-changes.js";
import type { StepRequest } from "../step-types.js";
import { commitAndPack } from "./commit-and-pack.js";
import { type AgentGitContents, type AgentTipCommit, linkAgentObjects, readAgentGit } from "./read-agent-git.js";
import { type RebuildContext, rebuildAgentCommit } from "./rebuild-agent-commit.js";
import { runDirPaths } from "./run-dir.js";

const MAX_KEPT = 10;
const MAX_EXAMINED = 50;
const MAX_BYTES = 1 << 30;
const COMMAND_TIMEOUT_MS = 30_000;
const TOTAL_TIMEOUT_MS = 120_000;

const INCOMPLETE: Warning = {
  code: "extra_work_left_out",
  message:
    "Some work that the agent left only in its own git was not kept, because it is damaged, unsafe, or too large for a limit or the disk; if you need it, ask for it in the files with a follow-up.",
};

/** The workspace's files as the agent left them, and as it was given them. */
interface Trees {
  stagedTree: string;
  parentTree: string;
}

interface Search extends RebuildContext {
  request: StepRequest<"collect">;
  /** The workspace's files, as a commit on top of the agent's HEAD. */
  files: string;
  deadline: number;
  /** By tree. */
  kept: Map<string, LeftBehindAgentCommit>;
  incomplete: boolean;
}

function peel(git: Git, id: string): Promise<string> {
  return git.text(["rev-parse", "--verify", `${id}^{commit}`]);
}

/** Whether the workspace's files already have all that `tree`, which stands for `commit`, would add to them. */
async function isInFiles({ agent, files }: Search, commit: string, tree: string): Promise<boolean> {
  const fork = await agent.text(["merge-base", commit, files]).catch(() => files);
  if ((await agent.lines(["rev-parse", `${fork}^{tree}`, `${files}^{tree}`])).includes(tree)) return true;
  const work = await agent.text(["commit-tree", "-p", commit, "-m", "Work", tree]);
  return isContentMerged(agent, work, [files]).catch(() => false);
}

async function keepTip(search: Search, { id, source, name }: AgentTipCommit, others: string[]): Promise<void> {
  const { agent, clean, request, kept } = search;
  const beyond = [id, ...[search.files, ...others].map((other) => `^${other}`)];
  if ((await agent.lines(["rev-list", "--max-count=1", "--stdin"], beyond)).length === 0) return;
  const { base, tree, incomplete } = await rebuildAgentCommit(search, id, source === "stash");
  search.incomplete ||= incomplete;
  const files = (await listTreeChanges(clean, base, tree)).length;
  if (files === 0 || kept.has(tree) || (await isInFiles(search, id, tree))) return;
  if (kept.size === MAX_KEPT) throw new Error("there is too much extra work");
  const message = `Work that the agent left in ${printablePath(name)}\n\n${request.message}`;
  kept.set(tree, { commit: await commitAndPack(clean, tree, { ...request, parent: base, message }), source, files });
}

async function keepTips(search: Search, found: AgentTipCommit[]): Promise<void> {
  const leaveOut = (): undefined => {
    search.incomplete = true;
  };
  const tips = new Map<string, AgentTipCommit>();
  for (const tip of found.slice(0, MAX_EXAMINED)) {
    const id = Date.now() > search.deadline ? leaveOut() : await peel(search.agent, tip.id).catch(leaveOut);
    if (id && !tips.has(id)) tips.set(id, { ...tip, id });
  }
  if (found.length > MAX_EXAMINED) leaveOut();
  // A commit that another branch builds on needs no branch of its own. A stash is no such branch.
  const builders = [...tips.values()].filter(({ source }) => source !== "stash").map(({ id }) => id);
  for (const tip of tips.values()) {
    const others = builders.filter((id) => id !== tip.id);
    if (Date.now() > search.deadline) leaveOut();
    else await keepTip(search, tip, others).catch(leaveOut);
  }
}

/** The tips of the agent's own making, other than the one that is checked out. */
async function listOwnTips(store: Git, parent: string, { tips, head }: AgentGitContents): Promise<AgentTipCommit[]> {
  const first = new Map<string, AgentTipCommit>();
  for (const tip of tips) if (![head, parent].includes(tip.id) && !first.has(tip.id)) first.set(tip.id, tip);
  for (const { id } of await readObjectInfo(store, [...first.keys()])) first.delete(id);
  return [...first.values()];
}

/** Files that are all as they began hold nothing of the commit that is checked out, so that is a tip like any other. */
function withHeadAsTip(found: AgentGitContents): AgentGitContents {
  const { head, tips } = found;
  const own: AgentTipCommit[] = head ? [{ id: head, source: "detached_head", name: "a detached HEAD" }] : [];
  return { ...found, head: undefined, tips: [...tips, ...own] };
}

async function findExtraWork(
  store: Git,
  { stagedTree, parentTree }: Trees,
  request: StepRequest<"collect">,
): Promise<{ work: LeftBehindAgentCommit[]; incomplete: boolean }> {
  const { parent, maxFileBytes, earlier_extra_work: earlier = [] } = request;
  const { agentGit: dir, scratch } = runDirPaths(request.runDir);
  const read = readAgentGit(dir);
  const found = read && stagedTree === parentTree ? withHeadAsTip(read) : read;
  const tips = found ? await listOwnTips(store, parent, found) : [];
  const incomplete = found?.truncated ?? false;
  if (tips.length + earlier.length === 0) return { work: [], incomplete };

  const open = (name: string, ...borrowed: Git[]): Git =>
    openGitOnObjectStores(join(scratch, name), request.store, parent).with({
      alternates: [...request.store.objects, ...borrowed.map(({ options }) => join(options.gitDir, "objects"))],
      timeoutMs: COMMAND_TIMEOUT_MS,
    });
  const clean = open("extra.git");
  const agent = open("agent-objects.git", clean, store);
  if (found) linkAgentObjects(dir, found, agent.options.gitDir);
  const head = await peel(agent, found?.head ?? parent).catch(() => parent);
  const files = await agent.text(["commit-tree", "-p", head, "-m", "Files", stagedTree]);
  const limits = { maxFileBytes, bytesLeft: MAX_BYTES, deadline: Date.now() + TOTAL_TIMEOUT_MS };
  const search: Search = { agent, clean, parent, scratch, request, files, ...limits, kept: new Map(), incomplete };
  for (const work of earlier) {
    const tree = await clean.text(["rev-parse", `${work.commit}^{tree}`]);
    if (!(await isInFiles(search, work.commit, tree))) search.kept.set(tree, work);
  }
  await keepTips(search, tips);
  return { work: [...search.kept.values()], incomplete: search.incomplete };
}

/**
 * Commits the work that is in the agent's git and not in its files, and passes on that of earlier rounds unless the
 * files have it by now. It runs no process if the agent made no commit, and never fails the collection of the files.
 */
export async function collectAgentGitWork(
  store: Git,
  trees: Trees,
  request: StepRequest<"collect">,
): Promise<{ work: LeftBehindAgentCommit[] | undefined; warnings: Warning[] }> {
  const { work, incomplete } = await findExtraWork(store, trees, request).catch(() => ({
    work: request.earlier_extra_work ?? [],
    incomplete: true,
  }));
  return { work: work.length > 0 ? work : undefined, warnings: incomplete ? [INCOMPLETE] : [] };
}
