import { randomUUID } from "node:crypto";
import { rmSync } from "node:fs";
import { configWithUserModels, findUser, requireAllowedModels } from "../../config/user-and-model-lookup.js";
import { hasCode } from "../../contract/errors.js";
import type { FileTextOrProblem } from "../../contract/internal/launcher-api.js";
import type { RequestWithBranch } from "../../contract/public/branch-or-handle.js";
import { UNCOMMITTED_PROJECT_FILE_CODE } from "../../contract/public/project-file-names.js";
import type { CheckRequest, StartRequest } from "../../contract/public/requests.js";
import type { Warning } from "../../contract/public/results.js";
import type { DetectedSetup } from "../../ecosystems/detect-setup.js";
import { ensureDir, syncDir, writeFileDurably } from "../../util/files.js";
import type { KeyedMutex } from "../../util/keyed-mutex.js";
import type { ApiCall } from "../access/caller.js";
import { assertValidJsonSchema } from "../json-schema/validator.js";
import { assertFreeSpace } from "../lifecycle/disk-full-errors.js";
import type { TaskLifecycle } from "../lifecycle/lifecycle.js";
import { assertRemoteModelAllowed, isLocalOnlyInProjectFile } from "../lifecycle/local-only.js";
import { useCachedBaseChecks } from "../lifecycle/rounds/base-check-cache.js";
import { requireTaskRepository } from "../lifecycle/task-repository.js";
import { assertNotDraining } from "../maintenance/drain.js";
import { removeFilesUnlessStored, type TaskFileCleanupDeps } from "../maintenance/remove-orphans.js";
import { LOCKFILE_CHANGED_WARNING, UNVERIFIED_WARNING } from "../projects/project-warnings.js";
import {
  type HistoricalSetupOptions,
  projectTestReport,
  resolveCheckCommand,
  resolveProjectSettings,
} from "../projects/resolve-project-settings.js";
import type { RemoteOperations } from "../remotes/remote-operations.js";
import type { GatewayClient, LauncherClient } from "../rpc-clients.js";
import type {
  AgentSession,
  Conversation,
  EvaluationTryFields,
  IdempotencyRecord,
  Invocation,
  ProjectSettings,
  RetryFields,
} from "../store/records.js";
import { addPullRequestBaseBranch, admitTaskPrompt } from "./admit-publishing.js";
import { findSkill, skillSearchPaths } from "./agent-skills.js";
import { findBaseTask, findWholeBranchBase, requireBaseTaskBranch } from "./base-task.js";
import {
  addAgentVersions,
  assertPromptSize,
  assertRepairHasChecks,
  assertValidStrategy,
  buildAgentJob,
  buildAttemptStrategy,
  buildCheckJob,
  modelsInStrategy,
  resolveTestOptions,
} from "./build-jobs.js";
import { smallContextWindowWarnings } from "./context-window-warnings.js";
import { startIdempotently } from "./idempotency.js";
import { throwInvalidRequest } from "./invalid-request.js";
import { findMovedLocalTip, mirrorWithClientHead } from "./local-branch.js";
import { assertNoWritingOptions } from "./read-only.js";
import { hasRepositoryField, identifyAndRefreshRepository, type RepositorySource } from "./repository-source.js";
import { parseHandleFromBranch, unusedTaskHandle } from "./task-handles.js";
import { chooseUploadedBase, uploadWarnings } from "./uploaded-base.js";

type NewConversation = Required<Pick<Conversation, "handle" | "repository" | "trusted" | "headBranch">>;

/** Commits the user's working tree to a new conversation's object store. In a mirror, `pinned` is that commit already. */
async function captureUncommittedChanges(
  launcher: LauncherClient,
  { user, config }: ApiCall,
  { handle, repository, trusted, headBranch }: NewConversation,
  pinned: string,
): Promise<{ commit: string; warnings: Warning[]; localOnly?: boolean }> {
  const ref = { user, handle, repository };
  await launcher("snapshot", { ...ref, commit: trusted, head: { commit: trusted, branch: headBranch } });
  // HEAD is copied first there too, since only it may go into the cache.
  if (repository.mirror) return { commit: pinned, warnings: [] };
  const { commit, manifests, warnings } = await launcher("capture_uncommitted", { ...ref, parent: trusted });
  const plan = manifests && resolveProjectSettings(config, { ...manifests, repository: repository.common_dir });
  const lockfileWarnings = plan?.warnings.filter((warning) => warning === LOCKFILE_CHANGED_WARNING) ?? [];
  return { commit, warnings: [...warnings, ...lockfileWarnings], localOnly: isLocalOnlyInProjectFile(manifests) };
}

export interface AdmissionDeps extends TaskFileCleanupDeps {
  lifecycle: TaskLifecycle;
  remotes: RemoteOperations;
  gateway: GatewayClient;
  /** Orders the calls that share a conversation's handle or an idempotency key. */
  locks: KeyedMutex;
}

type Draft = Omit<Invocation, "id" | "handle" | "user" | "state" | "calledAt" | "createdAt">;

export interface AdmittedInvocation {
  conversation: Omit<Conversation, "latestInvocation">;
  draft: Draft;
  prompt?: string;
  /** Whether the base holds the user's uncommitted changes. */
  uncommitted?: boolean | undefined;
  session?: AgentSession | undefined;
}

/** Stores an invocation atomically and starts it. */
export function storeAndStartInvocation(
  deps: AdmissionDeps,
  call: ApiCall,
  { conversation, draft, prompt, session, uncommitted }: AdmittedInvocation,
): Invocation {
  const { store, layout } = deps;
  const { config, user, calledAt, batch } = call;
  // A drain waits for the batches that were accepted before it, so they must be able to finish.
  if (batch === undefined) assertNotDraining(layout);
  assertFreeSpace({ config, layout });
  const id = randomUUID();
  const { handle } = conversation;
  const interrupted = draft.redirect && store.invocations.get(draft.previousId as string);
  const invocation: Invocation = {
    ...draft,
    id,
    handle,
    user,
    batch: batch ?? interrupted?.batch,
    state: "running",
    calledAt,
    createdAt: Date.now(),
  };
  // A cancel may have come while this was being validated.
  if (batch !== undefined) invocation.cancelRequestedAt = store.batches.find(batch)?.cancelRequestedAt;
  try {
    const runs = useCachedBaseChecks(deps, invocation, session);
    if (prompt !== undefined) {
      ensureDir(layout.invocationDir(id), 0o700);
      writeFileDurably(layout.invocationFile(id, "prompt"), prompt);
      syncDir(layout.invocationsDir);
    }
    store.transaction(() => {
      store.conversations.put(handle, { ...conversation, latestInvocation: id });
      store.invocations.put(id, invocation);
      if (draft.needs) store.putTaskNeeds(handle, { handles: draft.needs, root: draft.base, uncommitted });
      for (const run of runs) store.runs.put(run.id, run);
      if (interrupted?.state === "running" && !interrupted.cancelRequestedAt)
        store.invocations.update(interrupted.id, { redirected: true, cancelRequestedAt: Date.now() });
    });
  } catch (error) {
    rmSync(layout.invocationDir(id), { recursive: true, force: true });
    throw error;
  }
  deps.lifecycle.start(invocation);
  if (interrupted?.state === "running") deps.lifecycle.cancel(interrupted.id);
  return invocation;
}

/** A pinned commit of the caller's repository. */
interface Base {
  files: Record<string, FileTextOrProblem>;
  project: ProjectSettings | undefined;
  detected: DetectedSetup | undefined;
  origin: Pick<Conversation, "repository" | "borrowsFrom" | "folderId" | "localOnly">;
  pinned: Pick<Conversation, "base" | "trusted" | "headBranch"> & { branchPrefix: string };
  /** Begins a conversation on this commit, or with `uncommitted` on the user's working tree. */
  begin(
    draft: Omit<Draft, "repository" | "base" | "warnings"> & { warnings?: Warning[] },
    prompt?: string,
    uncommitted?: boolean,
  ): Promise<Invocation>;
}

export async function resolveBaseCommit(
  deps: AdmissionDeps,
  call: ApiCall,
  source: RepositorySource,
  wanted: { ref?: string | undefined; files?: string[] },
  asked: Pick<CheckRequest, "setup_from_branch" | "python_env"> &
    Pick<StartRequest, "base_ref"> &
    RetryFields & { project_file?: string | undefined; ownSetup?: HistoricalSetupOptions | undefined },
): Promise<Base> {
  const { user } = call;
  const fetched =
    source.mirror?.source === "url" ? await deps.remotes.fetch(call, source.mirror.name, wanted) : undefined;
  const inMirror = fetched && { mirror: fetched.mirror, ref: fetched.ref };
  const resolved = await deps.launcher("resolve_repo", { user, ...source, ...wanted, ...inMirror });
  const { repository, commit: base, files = {}, manifests } = resolved;
  // An agent may have removed the mark from its own branch.
  const earlier = findBaseTask(deps.store, user, asked.base_ref ?? wanted.ref);
  const localOnly = isLocalOnlyInProjectFile(manifests) || earlier?.localOnly || asked.kept?.localOnly || undefined;
  const origin = { repository, borrowsFrom: resolved.borrows_from, folderId: resolved.folder_id, localOnly };
  const choices = {
    fromBranch: asked.setup_from_branch,
    hasPythonEnv: asked.python_env !== undefined,
    projectFile: asked.project_file,
    ownSetup: asked.ownSetup,
  };
  const plan =
    manifests && resolveProjectSettings(call.config, { ...manifests, repository: repository.common_dir, ...choices });
  const project = plan?.project;
  // A project file on trial needs no commit.
  const applies = ({ code }: Warning): boolean =>
    asked.project_file === undefined || code !== UNCOMMITTED_PROJECT_FILE_CODE;
  const warnings = [...(fetched?.warnings ?? []), ...resolved.warnings.filter(applies), ...(plan?.warnings ?? [])];
  const begin: Base["begin"] = async (draft, prompt, uncommitted) => {
    const handle = unusedTaskHandle(deps.store);
    const head = { trusted: resolved.head, headBranch: resolved.head_branch };
    const conversation = { handle, user, ...origin, ...head, branch: `${resolved.branch_prefix}${handle}` };
    const accept = (start: string, more: Warning[]): Invocation =>
      storeAndStartInvocation(deps, call, {
        conversation: { ...conversation, base: start },
        draft: {
          ...draft,
          job: { ...draft.job, project },
          repository,
          base: start,
          warnings: [...warnings, ...more, ...(draft.warnings ?? [])],
        },
        prompt,
        uncommitted,
      });
    if (!uncommitted) return accept(base, []);
    assertFreeSpace({ config: call.config, layout: deps.layout });
    // This happens before the call returns, since the user then goes on editing. A refusal leaves nothing behind.
    return removeFilesUnlessStored(deps, conversation, async () => {
      const captured = await captureUncommittedChanges(deps.launcher, call, conversation, base);
      if (captured.localOnly && draft.strategy) {
        conversation.localOnly = true;
        const models = modelsInStrategy(draft.strategy);
        await assertRemoteModelAllowed(call.config, deps.launcher, conversation, draft.job, models);
      }
      return accept(captured.commit, captured.warnings);
    });
  };
  const pinned = {
    base,
    trusted: resolved.head,
    headBranch: resolved.head_branch,
    branchPrefix: resolved.branch_prefix,
  };
  return { files, project, detected: plan?.detected, origin, pinned, begin };
}

/** Refuses an option that is about the user's own files on the host, if they can have none. */
function assertHasAccount({ config, user }: ApiCall, option: string): void {
  if (findUser(config, user).hasAccount) return;
  if (config.executor === "kubernetes")
    throwInvalidRequest(`${option} needs a host's folders, and this agentbox runs tasks in a cluster; leave it out.`);
  throwInvalidRequest(`${option} needs an account on the host, and ${user} has no uid in the config; leave it out.`);
}

export async function checkPythonEnv(launcher: LauncherClient, call: ApiCall, path: string | undefined): Promise<void> {
  if (path === undefined) return;
  assertHasAccount(call, "python_env");
  await launcher("check_python_env", { user: call.user, path });
}

/** With `needs`, the handles of other tasks, it first waits for those. */
export type TaskStarter = (idempotency?: IdempotencyRecord, needs?: string[]) => Promise<Invocation>;

/** Validates a new task, and returns a function that starts it. A refusal leaves nothing behind. */
export async function prepareTaskStart(
  deps: AdmissionDeps,
  call: ApiCall,
  given: StartRequest & EvaluationTryFields & RetryFields,
  knownSource?: RepositorySource,
): Promise<TaskStarter> {
  const baseTask = findBaseTask(deps.store, call.user, given.base_ref);
  const request =
    baseTask?.handle === given.base_ref && baseTask
      ? { ...given, base_ref: requireBaseTaskBranch(deps.store, baseTask) }
      : given;
  if (request.read_only) assertNoWritingOptions(request, "leave one of them out");
  const { label, base_ref, include_uncommitted, evaluation, tryKey, kept } = request;
  if (base_ref !== undefined && include_uncommitted)
    throwInvalidRequest("base_ref and include_uncommitted exclude each other; give one of them.");
  const { prompt, subject, description, ...admitted } = await admitTaskPrompt(deps, call, request);
  assertPromptSize(prompt, call.config.limits);
  const asked = buildAttemptStrategy(configWithUserModels(call.config, call.user), request);
  requireAllowedModels(call.config, call.user, modelsInStrategy(asked));
  const reviewBase =
    request.read_only && baseTask ? findWholeBranchBase(deps.store, baseTask) : kept?.readOnly?.reviewBase;
  const readOnly = request.read_only ? { reviewBase } : undefined;
  const job = { ...buildAgentJob(call.config, request, asked), readOnly };
  assertValidStrategy(call.config, asked, job, prompt, request.skill);
  const paths = request.skill ? skillSearchPaths(job.agent, request.skill) : [];
  if (request.keep_workspace) assertHasAccount(call, "keep_workspace");
  if (include_uncommitted && request.repo_url !== undefined)
    throwInvalidRequest("A URL has no uncommitted changes; leave include_uncommitted out.");
  const ref = request.upload ? chooseUploadedBase(request.upload, request) : include_uncommitted ? "HEAD" : base_ref;
  const source = knownSource ?? (await identifyAndRefreshRepository(deps, call, request));
  const [attempts, { files, project, origin, begin }] = await Promise.all([
    addAgentVersions(deps.launcher, asked.attempts),
    resolveBaseCommit(
      deps,
      call,
      source,
      { ref, files: paths },
      { ...request, ownSetup: evaluation && { asOf: evaluation.dependenciesAsOf } },
    ),
    assertValidJsonSchema(job.schema, call.user),
    checkPythonEnv(deps.launcher, call, request.python_env),
  ]);
  const skill = request.skill ? findSkill(call.config, request.skill, paths, files) : undefined;
  const takesProjectChecks = request.checks === undefined && !readOnly;
  const checks = takesProjectChecks ? project?.checks : asked.checks;
  const command = checks && resolveCheckCommand(checks, project);
  const defaults = { testReport: projectTestReport(command, project), allowBaseFailures: project?.allowBaseFailures };
  const hidden = evaluation && {
    hiddenTests: evaluation.hiddenTests,
    allowBaseFailures: undefined,
    testReport: request.test_report ?? (defaults.testReport || undefined),
  };
  const strategy = {
    ...asked,
    attempts,
    checks: command,
    ...resolveTestOptions(request, command, defaults),
    ...hidden,
  };
  const warnings = [
    ...(takesProjectChecks && !checks && project?.testCommand ? [UNVERIFIED_WARNING] : []),
    ...uploadWarnings(request),
    ...smallContextWindowWarnings(call.config, strategy),
    ...admitted.warnings,
    ...(kept?.warnings ?? []),
  ];
  assertRepairHasChecks(strategy);
  await assertRemoteModelAllowed(
    call.config,
    deps.launcher,
    { ...origin, user: call.user },
    job,
    modelsInStrategy(strategy),
  );
  const withIssue = admitted.publishing && { ...admitted.publishing, issue: admitted.publishing.issue ?? kept?.issue };
  const publishing = await addPullRequestBaseBranch(deps, call.user, origin.repository, withIssue);
  const hasBaseRef = base_ref !== undefined && base_ref !== "HEAD";
  const draft = {
    job: { ...job, skill },
    strategy,
    label,
    warnings,
    subject,
    description,
    publishing,
    tryKey,
    hasBaseRef,
  };
  return (idempotency, needs) =>
    begin({ ...draft, idempotency, needs, awaitsNeeds: needs && true }, prompt, include_uncommitted);
}

export function startTask(deps: AdmissionDeps, call: ApiCall, request: StartRequest): Promise<Invocation> {
  return startIdempotently(deps, call.user, request, async (idempotency) =>
    (await prepareTaskStart(deps, call, request))(idempotency),
  );
}

/** A task's branch is looked for in `repo_path`, which is often just the current folder, and then in its own repository. */
async function resolveCheckedCommit(
  deps: AdmissionDeps,
  call: ApiCall,
  request: RequestWithBranch<CheckRequest>,
): Promise<Base> {
  const { branch } = request;
  const found = deps.store.conversations.find(parseHandleFromBranch(branch) ?? branch);
  const task = found?.user === call.user ? found : undefined;
  if (hasRepositoryField(request) && branch !== task?.handle) {
    try {
      return await resolveBaseCommit(
        deps,
        call,
        await identifyAndRefreshRepository(deps, call, request),
        { ref: request.upload?.base ?? branch },
        request,
      );
    } catch (error) {
      if (!task || !hasCode(error, "repository_refused")) throw error;
    }
  }
  if (!task) throwInvalidRequest(`No task has the handle or branch ${branch}; check the name, or give repo_path.`);
  const { repository } = await requireTaskRepository(deps, task.handle);
  const ref = branch === task.handle ? task.branch : branch;
  if (!repository.mirror) return resolveBaseCommit(deps, call, { path: repository.work_tree }, { ref }, request);
  // As on the host, it is the user's HEAD and branch as they are now that count.
  const mirror = mirrorWithClientHead(task, request.upload);
  const local = mirror && (request.upload?.base ?? (await findMovedLocalTip(deps.launcher, task, request.upload)));
  return resolveBaseCommit(deps, call, { mirror: mirror ?? repository.mirror }, { ref: local ?? ref }, request);
}

export async function startCheck(
  deps: AdmissionDeps,
  call: ApiCall,
  request: RequestWithBranch<CheckRequest>,
): Promise<Invocation> {
  await checkPythonEnv(deps.launcher, call, request.python_env);
  const { project, begin } = await resolveCheckedCommit(deps, call, request);
  return begin({ job: buildCheckJob(call.config, request, project), subject: "" });
}
