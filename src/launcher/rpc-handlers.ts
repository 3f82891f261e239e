import type { FastifyInstance } from "fastify";
import { EXECUTOR_GUIDE_PROMPT } from "../agents/executor-guide-prompt.js";
import { findAgent } from "../agents/find-agent.js";
import { buildReadOnlyGuidePrompt, readOnlyEnv } from "../agents/read-only-guide.js";
import { isBuiltInAgentInConfig } from "../config/load.js";
import { nearestEffort } from "../config/reasoning-efforts.js";
import type { Config } from "../config/schema.js";
import { findModel, findUser } from "../config/user-and-model-lookup.js";
import { AgentboxError } from "../contract/errors.js";
import { type LauncherApi, launcherApi } from "../contract/internal/launcher-api.js";
import { MAX_PACK_HEADER_BYTES } from "../contract/public/upload-api.js";
import { createRpcServer, type RpcHandlers } from "../rpc/server.js";
import { BackupRemovalGuard } from "../service/backup-markers.js";
import { tagLogsWithInvocation } from "../service/logging.js";
import type { ServiceContext } from "../service/start-service.js";
import { KeyedMutex } from "../util/keyed-mutex.js";
import { MIB } from "../util/units.js";
import type { EnvironmentManager } from "./environments/environment-manager.js";
import type { AgentRunSpec, CheckRunSpec, Executor, ExecutorMaintenance, RunSpec } from "./executor-interfaces.js";
import { findOverlappingRoot } from "./repositories/allowed-roots.js";
import type {
  LauncherRequest,
  MirrorOperations,
  RemoteMirrorOperations,
  RepositoryOperations,
} from "./repositories/git-operation-interfaces.js";
import type { RepositoryCache } from "./repositories/pack-and-workspace-cache.js";

/** Enough for an upload's header, and for the most variables that a task may set, however they are escaped. */
const MAX_REQUEST_BYTES = MAX_PACK_HEADER_BYTES + MIB;

interface LauncherParts {
  executor: Executor;
  maintenance: ExecutorMaintenance;
  repositories: RepositoryOperations;
  mirrors?: MirrorOperations;
  remotes?: RemoteMirrorOperations;
  environments: EnvironmentManager;
  repositoryCache?: Pick<RepositoryCache, "shrink">;
}

async function done(work: Promise<void> | undefined): Promise<Record<string, never>> {
  await work;
  return {};
}

function requireCapability<T>(capability: T | undefined, feature: string): T {
  if (capability) return capability;
  throw new AgentboxError("invalid_request", `This installation's executor does not support ${feature}.`);
}

function agentFields(
  config: Config,
  request: LauncherRequest<"start_agent">,
): Pick<AgentRunSpec, "kind" | "agent" | "launch" | "model" | "token" | "firstRun" | "readOnly"> {
  const { agent, model, token, first_run: firstRun, read_only: readOnly, use_guide } = request;
  const cli = findAgent(config, agent);
  const modelConfig = findModel(config, model);
  const launch = cli.launch({
    modelName: model,
    model: modelConfig,
    token,
    firstRun,
    sessionId: request.session_id,
    resume: request.resume,
    maxTurns: request.max_turns,
    guide: readOnly
      ? buildReadOnlyGuidePrompt(readOnly.review_base, use_guide)
      : use_guide
        ? EXECUTOR_GUIDE_PROMPT
        : undefined,
    effort: nearestEffort(request.effort, cli.efforts(modelConfig)),
    skill: request.skill,
    schema: request.schema,
  });
  const env = { ...launch.env, ...(readOnly && readOnlyEnv(readOnly.review_base)) };
  return { kind: "agent", agent, launch: { ...launch, env }, model, token, firstRun, readOnly: readOnly && true };
}

/** Serves the launcher's API over any executor. */
export function createLauncherRpcServer(
  { config, layout, log }: ServiceContext,
  parts: LauncherParts,
): FastifyInstance {
  const { executor, maintenance, repositories, mirrors, remotes, environments } = parts;
  const { hostPaths, localModels, locateVolume } = executor.capabilities;
  const forgetMutex = new KeyedMutex();
  const removals = new BackupRemovalGuard(layout);

  function taskFields(request: LauncherRequest<"start_agent" | "start_check">): Omit<CheckRunSpec, "kind" | "command"> {
    const { user, handle, run, image, env, services = [], python_env: pythonEnv, timeout_ms: timeoutMs } = request;
    findUser(config, user);
    return { user, handle, image, env, services, pythonEnv, timeoutMs, environment: environments.layersForRun(run) };
  }

  async function start(run: string, getSpec: () => RunSpec): Promise<void> {
    await executor.start(run, getSpec);
    log.info({ run }, "a sandbox started");
  }

  const handlers: RpcHandlers<LauncherApi> = {
    check_agent: async ({ agent }) => {
      findAgent(config, agent);
      return { version: await executor.checkAgent(agent), built_in: isBuiltInAgentInConfig(config, agent) };
    },
    check_python_env: ({ user, path }) => done(requireCapability(hostPaths, "python_env").checkPythonEnv(user, path)),
    start_agent: (request) =>
      done(start(request.run, () => ({ ...taskFields(request), ...agentFields(config, request) }))),
    start_check: (request) =>
      done(
        start(request.run, () => ({
          ...taskFields(request),
          kind: "check",
          command: request.command,
          tests: request.tests,
        })),
      ),
    wait_sandbox: ({ run }, { signal }) => executor.wait(run, signal),
    stop_sandbox: ({ run, at_once }) => done(executor.stop(run, { skipGrace: at_once })),
    remove_sandbox: ({ run }) => done(executor.removeSandbox(run)),
    list_sandboxes: async () => ({ runs: await executor.list() }),

    prepare_workspace: ({ user, handle, run, ...checkout }) => done(executor.prepare({ user, handle, run }, checkout)),
    collect: async ({ user, handle, run, discard_ignored: discardIgnored, ...options }) => {
      if (discardIgnored) await executor.removeEnvironmentChanges(run);
      return executor.collect({ user, handle, run }, { ...options, discardIgnored });
    },
    measure_growth: (run) => executor.measure(run),
    release_workspace: ({ keep, ...run }, { signal }) =>
      removals.run(signal, async () =>
        keep
          ? { path: await requireCapability(hostPaths, "keeping a workspace").keepWorkspace(run) }
          : done(executor.remove(run)),
      ),
    locate_workspace: async (run) => ({ path: (await hostPaths?.locateWorkspace(run)) ?? locateVolume?.(run.run) }),
    inspect_kept: ({ since, ...run }) =>
      hostPaths?.inspectKeptWorkspace(run, since) ?? { present: locateVolume?.(run.run) !== undefined, edited: false },
    // Without the lock, a repeat could delete a folder that the first call is about to mount, and make that call fail.
    forget_conversation: (conversation, { signal }) =>
      removals.run(signal, () =>
        forgetMutex.run(`${conversation.user}/${conversation.handle}`, async () => {
          await executor.removeConversation(conversation);
          return done(repositories.removeObjects(conversation));
        }),
      ),
    wait_for_removals: () => done(removals.waitUntilIdle()),

    resolve_repo: (request) => repositories.resolve(request),
    find_moved_repo: (request) => repositories.findMoved(request),
    find_local_only: async ({ paths }) => ({ root: await findOverlappingRoot(config.local_only, paths) }),
    snapshot: (request) => repositories.snapshot(request),
    capture_uncommitted: (request) => repositories.captureUncommitted(request),
    deliver: (request) => repositories.deliver(request),
    find_conflicts: (request) => repositories.findConflicts(request),
    find_ci_changes: (request) => repositories.findCiChanges(request),
    read_branches: (request) => repositories.readBranches(request),
    merge_contributions: (request) => repositories.mergeContributions(request),
    start_merge: (request) => repositories.startMerge(request),
    read_history: (request) => repositories.readHistory(request),
    resolve_evaluation_tasks: (request) => repositories.resolveTasks(request),
    add_hidden_tests: (request) => repositories.addHiddenTests(request),
    inspect_branches: (request) => repositories.inspectBranches(request),
    find_merged: (request) => repositories.findMerged(request),
    delete_branch: (request) => repositories.deleteBranch(request),

    read_mirror: (request) => requireCapability(mirrors, "uploads").read(request),
    receive_pack: (request) => requireCapability(mirrors, "uploads").receive(request),
    send_pack: (request) => requireCapability(mirrors, "uploads").send(request),
    list_mirrors: () => mirrors?.list() ?? { mirrors: [] },
    remove_mirror: (request, { signal }) =>
      removals.run(signal, () => requireCapability(mirrors, "uploads").remove(request)),
    repack_mirror: (request, { signal }) =>
      removals.run(signal, () => requireCapability(mirrors, "uploads").repack(request)),
    fetch_remote: (request) => requireCapability(remotes, "repo_url").fetchRemote(request),
    fetch_commits: (request) => requireCapability(remotes, "repo_url").fetchCommits(request),
    find_submodules: (request) => requireCapability(remotes, "repo_url").findSubmodules(request),
    push_remote: (request) => requireCapability(remotes, "repo_url").pushRemote(request),

    hold_environment: (request) => environments.reserve(request),
    start_setup: ({ run }) => done(executor.start(run, () => environments.setupSpec(run))),
    store_environment: ({ run, report }) => done(environments.save(run, report)),
    release_environment: ({ run }) => done(environments.release(run)),
    list_environment_holders: () => ({ runs: environments.reservingRuns() }),

    start_backend: ({ model, gpus }) => done(requireCapability(localModels, "models in containers").start(model, gpus)),
    stop_backend: ({ model }) => done(localModels?.stop(model)),
    read_backend_log: async ({ model }) => ({ log_tail: (await localModels?.readLog(model)) ?? "" }),
    list_backends: async () => ({ backends: (await localModels?.list()) ?? [] }),
    read_gpus: async () => ({ gpus: (await localModels?.readGpus()) ?? [] }),

    // A repository is copied again far sooner than its dependencies are installed, so that cache goes first.
    evict_caches: async ({ bytes, dry_run = false }) => {
      const freed = (await parts.repositoryCache?.shrink(bytes, dry_run)) ?? 0;
      return { bytes: freed + (freed < bytes ? await environments.shrink(bytes - freed, dry_run) : 0) };
    },
    examine_engine: async () => ({ findings: await maintenance.diagnose() }),
    // An image that was built since this process started may be for the next version or the next config.
    collect_images: async ({ before, dry_run }) => ({
      images: await maintenance.removeUnusedImages(Math.min(before, performance.timeOrigin), dry_run),
    }),
  };
  return tagLogsWithInvocation(createRpcServer(launcherApi, handlers, { log, maxBodyBytes: MAX_REQUEST_BYTES }));
}
