import type { UserSlotUsage } from "./fair-share.js";

/** A run that wants a slot in a pool, or holds one. */
export interface SlotRequest {
  run: string;
  pool: string;
  user: string;
  arrivedAt: number;
}

/** What a local model runs on. An engine is one vLLM model, or one Ollama server with all of its models. */
export interface GpuRequirement {
  server: string;
  /** It takes `count` of these GPUs. */
  among: readonly number[];
  count: number;
}

/** A model, or the checks. */
export interface SlotPool {
  name: string;
  slots: number;
  /** Whether its runs count towards the host's `max_agents`. */
  agents: boolean;
  need?: GpuRequirement | undefined;
}

/** A list that may be worked out only as far as it is read. */
export interface LazyList<T> {
  length: number;
  at(index: number): T | undefined;
}

export interface QueueSnapshot {
  pool: SlotPool;
  /** In the order of service. */
  waiting: LazyList<SlotRequest>;
  /** Those who wait, with how many claims each. */
  users: ReadonlyMap<string, number>;
  /** The earliest arrival. */
  waitingSince: number | undefined;
  /** The slots in use. In a pool with a need, each is also a lease on its engine. */
  held: number;
  /** When a slot was last given back. */
  servedAt: number;
}

/** While `clearing`, its GPUs are being emptied and read; nothing is loaded until a decision has seen it `cleared`. */
export type ModelServerPhase = "clearing" | "cleared" | "starting" | "ready" | "stopping";

/** An engine owns its GPUs in every phase. */
export interface ModelServer {
  id: string;
  gpus: readonly number[];
  phase: ModelServerPhase;
  /** When it entered the phase. */
  since: number;
  /** How long it stays loaded with nothing to do. */
  idleMs: number;
  /** It takes no new lease, and stops after the last. */
  retiring?: boolean | undefined;
}

export interface SchedulerState {
  queues: readonly QueueSnapshot[];
  modelServers: readonly ModelServer[];
  /** Why a GPU that no engine owns cannot be used. */
  blockedGpus: ReadonlyMap<number, string>;
  /** Whether the engines that outlived the last server are known. */
  adopted: boolean;
  /** Each waiting user's part of the host's slots. */
  usageByUser: ReadonlyMap<string, UserSlotUsage>;
  maxAgents: number;
  maxWaitMs: number;
}

export interface SchedulingDecision {
  /** By pool: how many at the head of its queue get their slot and their lease. */
  grants: Map<string, number>;
  /** By pool: what the others wait for, as it follows "Waiting for". */
  reasons: Map<string, string>;
  clear: { id: string; gpus: readonly number[] }[];
  load: string[];
  /** Cleared for a queue that has since emptied or lost its turn. */
  drop: string[];
  stop: string[];
  /** When to decide again although nothing has changed. */
  wakeAt: number | undefined;
}

export function formatGpuList(gpus: readonly number[]): string {
  return `GPU${gpus.length === 1 ? "" : "s"} ${gpus.join(", ")}`;
}
