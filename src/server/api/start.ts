import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { configForUser, requireAllowedModels } from "../../config/lookup.js";
import type { CommitFile } from "../../contract/internal/launcher-api.js";
import type { CheckRequest, StartRequest } from "../../contract/public/requests.js";
import type { Warning } from "../../contract/public/results.js";
import type { DetectedSetup } from "../../ecosystems/index.js";
import { ensureDir, syncDir, writeFileDurably } from "../../util/files.js";
import { randomHandle } from "../lifecycle/handles.js";
import { requireMayLeave } from "../lifecycle/local-only.js";
import { requireRoom } from "../lifecycle/room.js";
import { requireNotDraining } from "../maintenance/drain.js";
import { type Project, planProject, resolveChecks } from "../projects/project.js";
import { UNVERIFIED } from "../projects/project-warnings.js";
import { knownBaseResult } from "../rounds/base-check.js";
import { firstRuns } from "../rounds/new-runs.js";
import { checkSchema } from "../schemas/validator.js";
import type { Conversation, Idempotency, Invocation, Session } from "../store/records.js";
import type { Call } from "./call.js";
import { agentJob, checkJob, checkPromptSize, subjectOf } from "./jobs.js";
import { refuse } from "./refuse.js";
import { findSkill, skillPaths } from "./skills.js";
import { askedStrategy, checkStrategy, modelsOf, requireChecksToRepair, withVersions } from "./strategy.js";
import { withUncommitted } from "./uncommitted.js";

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
  requireNotDraining(call);
  requireRoom(call);
  const id = randomUUID();
  const { handle } = conversation;
  const invocation: Invocation = { ...draft, id, handle, user, state: "running", calledAt, createdAt: Date.now() };
  invocation.basePassed = knownBaseResult(store, invocation);
  try {
    if (prompt !== undefined) {
      ensureDir(layout.invocationDir(id), 0o700);
      writeFileDurably(layout.invocationFile(id, "prompt"), prompt);
      syncDir(layout.invocationsDir);
    }
    store.transaction(() => {
      store.conversations.put(handle, { ...conversation, latestInvocation: id });
      store.invocations.put(id, invocation);
      for (const run of firstRuns(invocation, session)) store.runs.put(run.id, run);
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
  detected: DetectedSetup | undefined;
  origin: Pick<Conversation, "repository" | "borrowsFrom">;
  /** Begins a conversation on it, or with `uncommitted` on the working tree above it. */
  begin(
    draft: Omit<Draft, "repository" | "base" | "warnings"> & { warnings?: Warning[] },
    prompt?: string,
    uncommitted?: boolean,
  ): Promise<Invocation>;
}

export async function resolveBase(
  call: Call,
  path: string,
  wanted: { ref?: string | undefined; files?: string[] },
  asked: Pick<CheckRequest, "setup_from_branch" | "python_env"> & { project_file?: string | undefined },
): Promise<Base> {
  const { user, store } = call;
  const {
    repository,
    borrows_from: borrowsFrom,
    commit: base,
    head: trusted,
    head_branch: headBranch,
    branch_prefix,
    files = {},
    manifests,
    warnings: found,
  } = await call.launcher("resolve_repo", { user, path, ...wanted });
  const choices = {
    fromBranch: asked.setup_from_branch,
    hasPythonEnv: asked.python_env !== undefined,
    projectFile: asked.project_file,
  };
  const plan = manifests && planProject(call.config, { ...manifests, repository: repository.common_dir, ...choices });
  const project = plan?.project;
  const warnings = [...found, ...(plan?.warnings ?? [])];
  const begin: Base["begin"] = async (draft, prompt, uncommitted) => {
    let handle = randomHandle();
    while (store.conversations.find(handle)) handle = randomHandle();
    const conversation = {
      handle,
      user,
      repository,
      borrowsFrom,
      trusted,
      headBranch,
      branch: `${branch_prefix}${handle}`,
    };
    const accept = (start: string, more: Warning[]): Invocation =>
      admit(call, {
        conversation: { ...conversation, base: start },
        draft: {
          ...draft,
          job: { ...draft.job, project },
          repository,
          base: start,
          warnings: [...warnings, ...more, ...(draft.warnings ?? [])],
        },
        prompt,
      });
    return uncommitted ? withUncommitted(call, conversation, accept) : accept(base, []);
  };
  return { files, project, detected: plan?.detected, origin: { repository, borrowsFrom }, begin };
}

async function checkPythonEnv({ launcher, user }: Call, path: string | undefined): Promise<void> {
  if (path !== undefined) await launcher("check_python_env", { user, path });
}

export type BeginTask = (idempotency?: Idempotency) => Promise<Invocation>;

/** Checks a new task, and gives the way to accept it. A refusal leaves nothing behind. */
export async function planTask(call: Call, request: StartRequest): Promise<BeginTask> {
  const { prompt, label, base_ref, include_uncommitted } = request;
  if (base_ref !== undefined && include_uncommitted)
    refuse("base_ref and include_uncommitted exclude each other; give one of them.");
  checkPromptSize(prompt, call.config.limits);
  const asked = askedStrategy(configForUser(call.config, call.user), request);
  requireAllowedModels(call.config, call.user, modelsOf(asked));
  const job = agentJob(call.config, request, asked);
  checkStrategy(call.config, asked, job, prompt, request.skill);
  const paths = request.skill ? skillPaths(job.agent, request.skill) : [];
  const [attempts, { files, project, origin, begin }] = await Promise.all([
    withVersions(call, asked.attempts),
    resolveBase(call, request.repo_path, { ref: include_uncommitted ? "HEAD" : base_ref, files: paths }, request),
    checkSchema(job.schema, call.user),
    checkPythonEnv(call, request.python_env),
  ]);
  const skill = request.skill ? findSkill(call.config, request.skill, paths, files) : undefined;
  const checks = request.checks === undefined ? project?.checks : asked.checks;
  const strategy = { ...asked, attempts, checks: checks && resolveChecks(checks, project) };
  const warnings = request.checks === undefined && !checks && project?.testCommand ? [UNVERIFIED] : [];
  requireChecksToRepair(strategy);
  await requireMayLeave(call, origin, job, modelsOf(strategy));
  return (idempotency) =>
    begin(
      { job: { ...job, skill }, strategy, label, idempotency, warnings, subject: subjectOf(label, prompt) },
      prompt,
      include_uncommitted,
    );
}

export async function startTask(call: Call, request: StartRequest, idempotency?: Idempotency): Promise<Invocation> {
  return (await planTask(call, request))(idempotency);
}

export async function startCheck(call: Call, request: CheckRequest): Promise<Invocation> {
  await checkPythonEnv(call, request.python_env);
  const { project, begin } = await resolveBase(call, request.repo_path, { ref: request.branch }, request);
  return begin({ job: checkJob(call.config, request, project), subject: "" });
}
