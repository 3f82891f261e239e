import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import type { CommitFile } from "../../contract/launcher-api.js";
import type { CheckRequest, StartRequest } from "../../contract/requests.js";
import { ensureDir, syncDir, writeFileDurably } from "../../shared/files.js";
import { randomHandle } from "../lifecycle/handles.js";
import { requireRoom } from "../lifecycle/room.js";
import { newRun } from "../lifecycle/run.js";
import { type Project, planProject } from "../projects/project.js";
import { checkSchema } from "../schemas/validator.js";
import type { Conversation, Idempotency, Invocation, Session } from "../store/records.js";
import { checkSupport } from "./agent-support.js";
import type { Call } from "./call.js";
import { agentJob, checkJob, checkPromptSize, subjectOf } from "./jobs.js";
import { findSkill, skillPaths } from "./skills.js";

type Draft = Omit<Invocation, "id" | "handle" | "user" | "state" | "calledAt" | "createdAt">;

interface Admission {
  conversation: Omit<Conversation, "latestInvocation">;
  draft: Draft;
  prompt?: string;
  session?: Session | undefined;
}

/** Stores an invocation durably, whole or not at all, and sets it going. */
export function admit(call: Call, { conversation, draft, prompt, session }: Admission): Invocation {
  const { store, layout, user, calledAt } = call;
  requireRoom(call);
  const id = randomUUID();
  const { handle } = conversation;
  const invocation: Invocation = { ...draft, id, handle, user, state: "running", calledAt, createdAt: Date.now() };
  const run = newRun(invocation, session);
  try {
    if (prompt !== undefined) {
      ensureDir(layout.invocationDir(id), 0o700);
      writeFileDurably(layout.invocationFile(id, "prompt"), prompt);
      syncDir(layout.invocationsDir);
    }
    store.transaction(() => {
      store.conversations.put(handle, { ...conversation, latestInvocation: id });
      store.invocations.put(id, invocation);
      store.runs.put(run.id, run);
    });
  } catch (error) {
    rmSync(layout.invocationDir(id), { recursive: true, force: true });
    throw error;
  }
  call.lifecycle.drive(invocation);
  return invocation;
}

/** A pinned commit of the caller's repository. */
interface Base {
  files: Record<string, CommitFile>;
  project: Project | undefined;
  /** Begins a conversation on it. */
  begin(draft: Omit<Draft, "repository" | "base" | "warnings">, prompt?: string): Invocation;
}

async function resolveBase(
  call: Call,
  path: string,
  wanted: { ref?: string; files?: string[] },
  fromBranch?: boolean,
): Promise<Base> {
  const { user, store } = call;
  const {
    repository,
    commit: base,
    head: trusted,
    head_branch: headBranch,
    branch_prefix,
    files = {},
    manifests,
    warnings: found,
  } = await call.launcher("resolve_repo", { user, path, ...wanted });
  const plan = manifests && planProject(call.config, { ...manifests, repository: repository.common_dir, fromBranch });
  const project = plan?.project;
  const warnings = [...found, ...(plan?.warnings ?? [])];
  const begin: Base["begin"] = (draft, prompt) => {
    let handle = randomHandle();
    while (store.conversations.find(handle)) handle = randomHandle();
    const conversation = { handle, user, repository, base, trusted, headBranch, branch: `${branch_prefix}${handle}` };
    return admit(call, {
      conversation,
      draft: { ...draft, job: { ...draft.job, project }, repository, base, warnings },
      prompt,
    });
  };
  return { files, project, begin };
}

/** Checks a new task and accepts it. A refusal leaves nothing behind. */
export async function startTask(call: Call, request: StartRequest, idempotency?: Idempotency): Promise<Invocation> {
  const { prompt, label } = request;
  checkPromptSize(prompt, call.config.limits);
  const job = agentJob(call.config, request);
  checkSupport(call.config, job, prompt, request.skill);
  const paths = request.skill ? skillPaths(job.agent, request.skill) : [];
  const [{ version }, { files, begin }] = await Promise.all([
    call.launcher("check_agent", { agent: job.agent }),
    resolveBase(call, request.repo_path, { files: paths }),
    checkSchema(job.schema),
  ]);
  const skill = request.skill ? findSkill(call.config, request.skill, paths, files) : undefined;
  return begin(
    { job: { ...job, skill, agentVersion: version }, label, idempotency, subject: subjectOf(label, prompt) },
    prompt,
  );
}

export async function startCheck(call: Call, request: CheckRequest): Promise<Invocation> {
  const { project, begin } = await resolveBase(
    call,
    request.repo_path,
    { ref: request.branch },
    request.setup_from_branch,
  );
  return begin({ job: checkJob(call.config, request, project), subject: "" });
}
