import { chmodSync, mkdirSync, writeFileSync } from "node:fs";
import { z } from "zod";
import { MAX_PATCH_BYTES, type RunFile } from "../../../../config/data-dir-layout.js";
import type { User } from "../../../../config/lookup.js";
import { AgentboxError } from "../../../../contract/errors.js";
import { type CollectedChanges, workspaceApi } from "../../../../contract/internal/launcher-api.js";
import { SANDBOX } from "../../../../contract/internal/sandbox-paths.js";
import type { RequestOf } from "../../../../contract/public/operation.js";
import type { ServiceContext } from "../../../../service/service.js";
import { type ConversationFolder, RUN_DIR } from "../../../repositories/object-store.js";
import type { Mount } from "../engine/engine.js";
import { AS_ROOT, AS_ROOT_READER, AS_SANDBOX_USER, type StepPlace, type StepRunner } from "../helpers/step-runner.js";

const SESSIONS_DIR = "/.agentbox/sessions";
const PATCH_FILE = "/.agentbox/patch";
const BINARY_PATCH_FILE = "/.agentbox/binary-patch";

type Api = typeof workspaceApi;

function runMount(source: string): Mount {
  return { source, target: RUN_DIR, writable: true };
}

function requirePrepared(folder: ConversationFolder, run: string): void {
  if (!folder.preparedAt(run)) throw new AgentboxError("wrong_state", `Run ${run} has no workspace.`);
}

/** A run's workspace, once it is checked out. Calls for one run must come one at a time. */
export class RunWorkspaces {
  readonly #context: ServiceContext;
  readonly #steps: StepRunner;

  constructor(context: ServiceContext, steps: StepRunner) {
    this.#context = context;
    this.#steps = steps;
  }

  sandboxMounts(folder: ConversationFolder, run: string): Mount[] {
    requirePrepared(folder, run);
    return [{ source: folder.workspace(run), target: SANDBOX.workspace, writable: true }, ...folder.storeMounts()];
  }

  async expectCollection(folder: ConversationFolder, run: string, dueInMs: number): Promise<void> {
    const { max_timeout } = this.#context.config.limits;
    await this.#steps.standBy("collect", this.#placeToCollect(folder, run), Math.min(dueInMs, max_timeout));
  }

  async collect(folder: ConversationFolder, request: RequestOf<Api["collect"]>): Promise<CollectedChanges> {
    const { run, parent, since, protect, message, date } = request;
    const collected = await this.#steps.run("collect", {
      ...this.#placeToCollect(folder, run),
      request: {
        store: folder.store(),
        runDir: RUN_DIR,
        parent,
        since,
        protect,
        setupDir: folder.setupMount(folder.preparation(run).environment)?.target,
        message,
        date,
        maxFileBytes: this.#context.config.limits.collected_file,
        patchFile: PATCH_FILE,
        binaryPatchFile: BINARY_PATCH_FILE,
        maxPatchBytes: MAX_PATCH_BYTES,
      },
      result: workspaceApi.collect.response,
    });
    if (collected.commit)
      folder.recordCommit("collected", collected.commit, { warnings: [], base: folder.baseOf(parent) });
    return collected;
  }

  measure(folder: ConversationFolder, run: string): Promise<{ bytes: number }> {
    requirePrepared(folder, run);
    return this.#steps.run("measure", {
      subject: run,
      run,
      as: AS_ROOT_READER,
      mounts: [
        { source: folder.runDir(run), target: RUN_DIR },
        { source: folder.sessionsDir(), target: SESSIONS_DIR },
      ],
      request: { runDir: RUN_DIR, others: [SESSIONS_DIR] },
      result: workspaceApi.measure_growth.response,
    });
  }

  /** Hands the workspace to the user, and says where they find it. */
  async keep(user: User, folder: ConversationFolder, run: string): Promise<string | undefined> {
    folder.forgetPrepared(run);
    await this.#steps.run("hand-back", {
      subject: run,
      run,
      as: AS_ROOT,
      mounts: [runMount(folder.runDir(run))],
      request: { runDir: RUN_DIR, uid: user.uid, gid: user.gid },
      result: z.object({}),
    });
    folder.moveToKept(run);
    return folder.keptWorkspace(run);
  }

  #placeToCollect(folder: ConversationFolder, run: string): StepPlace {
    requirePrepared(folder, run);
    const patches = [
      { source: this.#makePatchFile(run, "diff"), target: PATCH_FILE, writable: true },
      { source: this.#makePatchFile(run, "binary-diff"), target: BINARY_PATCH_FILE, writable: true },
    ];
    const mounts = [runMount(folder.runDir(run)), ...folder.storeMounts("collected"), ...patches];
    const setup = folder.setupMount(folder.preparation(run).environment);
    return { subject: run, run, as: AS_SANDBOX_USER, mounts: setup ? [...mounts, setup] : mounts };
  }

  /** The service's own file, which the helper can write but not replace. */
  #makePatchFile(run: string, name: RunFile): string {
    const { layout } = this.#context;
    const file = layout.runFile(run, name);
    mkdirSync(layout.runDir(run), { recursive: true, mode: 0o700 });
    writeFileSync(file, "", { flag: "a" });
    chmodSync(file, 0o622);
    return file;
  }
}
