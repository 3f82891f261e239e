import { readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import type { DataDirLayout } from "../../../config/data-dir-layout.js";
import { AgentboxError } from "../../../contract/errors.js";
import type { CollectedChanges, RunRef, SandboxExit } from "../../../contract/internal/launcher-api.js";
import { ensureDir, writeFileDurably } from "../../../util/files.js";
import type { CheckoutOptions } from "../../executor-interfaces.js";
import { listHexNames } from "../../repositories/object-store.js";

/** What the cluster said of a sandbox's end. It is kept, since the pod may be gone by the time that it is needed. */
export interface Termination {
  /** Init's own. There is none if the pod was gone or lost first. */
  exitCode?: number | undefined;
  outOfMemory: boolean;
  at: number;
  /** What the cluster did to the pod, if it says. */
  cause?: string | undefined;
  /** The same, if it said so only afterwards. A node names an eviction once all the pod's containers have ended. */
  laterCause?: string | undefined;
  wasDeleted: boolean;
  /** The services that had run out of memory by then. */
  outOfMemoryServices: string[];
}

export interface SandboxLaunchRecord {
  /** The sandbox may run in this pod, and so never in another. */
  podUid: string | undefined;
  kind: "agent" | "check" | "setup";
  /** Whether its files are wanted afterwards, so that its pod should stay until then. */
  isCollected: boolean;
  lifetimeMs: number;
  services: string[];
  /** The first run of the agent's session, if it has one. */
  session?: string | undefined;
  /** The volume's folder that a toolchain is installed in. */
  prefix?: string | undefined;
}

export interface RunRecord extends RunRef {
  /** A toolchain's set-up has none. */
  checkout?: CheckoutOptions | undefined;
  /** Set before the claim is made, and cleared after it is deleted. */
  hasClaim?: boolean | undefined;
  /** The pod in which the volume was filled. */
  preparedIn?: string | undefined;
  launch?: SandboxLaunchRecord | undefined;
  relayToken?: string | undefined;
  startedAt?: number | undefined;
  /** Why the launcher deleted the pod of a running sandbox. */
  deletedFor?: "deadline" | "helper" | undefined;
  termination?: Termination | undefined;
  /** Set once all the output and the session have been copied. */
  end?: SandboxExit | undefined;
  sandboxRemoved?: boolean | undefined;
  collected?: CollectedChanges | undefined;
}

/** What the launcher must remember of each run across its own restarts, one file for each. */
export class RunRecords {
  readonly #dir: string;
  readonly #records = new Map<string, RunRecord>();

  constructor(layout: DataDirLayout) {
    this.#dir = ensureDir(join(layout.privateDir("launcher"), "pods"), 0o700);
    for (const run of listHexNames(this.#dir)) {
      this.#records.set(run, JSON.parse(readFileSync(join(this.#dir, run), "utf8")));
    }
  }

  list(): RunRecord[] {
    return [...this.#records.values()];
  }

  find(run: string): RunRecord | undefined {
    return this.#records.get(run);
  }

  require(run: string): RunRecord {
    const record = this.find(run);
    if (!record) throw new AgentboxError("wrong_state", `Run ${run} has no workspace.`);
    return record;
  }

  add(record: RunRecord): RunRecord {
    writeFileDurably(join(this.#dir, record.run), JSON.stringify(record));
    this.#records.set(record.run, record);
    return record;
  }

  update(run: string, change: Partial<RunRecord>): RunRecord {
    return this.add({ ...this.require(run), ...change });
  }

  remove(run: string): void {
    rmSync(join(this.#dir, run), { force: true });
    this.#records.delete(run);
  }
}
