import type { WireProtocol } from "../../config/models.js";
import { type HistoryStep, RequestHistory } from "./history-steps.js";
import { type LoopVerdict, RepeatedStepTracker } from "./repeated-steps.js";
import { digestStep } from "./step-digest.js";

const LOOP_WARNING =
  "[Warning from agentbox: you keep making the same calls and getting the same results. Repeating them will not help, " +
  "and the task will be stopped if you go on. Try something different, or say what blocks you. If you are waiting " +
  "for something, begin the command with sleep.]";

/** An agent may run several conversations at once. These bound what is kept of them. */
const MAX_CONVERSATIONS = 64;
const MAX_WARNINGS = 16;
const MAX_ID_CHARS = 256;

type StepPlace = Pick<HistoryStep, "id" | "end">;

interface Conversation {
  /** Its latest step. */
  at: StepPlace;
  steps: RepeatedStepTracker;
  verdict: LoopVerdict;
}

const placeOf = ({ id, end }: HistoryStep): StepPlace => ({ id: id.slice(0, MAX_ID_CHARS), end });

/**
 * Looks for loops in a run's requests. It reads only the latest step of each and remembers the earlier ones, so a
 * follow-up starts afresh, and a loop is still seen when the agent compacts its history in the middle of it.
 */
export class LoopDetector {
  /** The most recently active comes last. */
  readonly #conversations: Conversation[] = [];
  readonly #warnings: StepPlace[] = [];

  /** Also adds the warnings to `body`. Each stays at its result in later requests, so that the prefix stays cached. */
  inspect(protocol: WireProtocol, body: unknown): LoopVerdict {
    const history = new RequestHistory(protocol, body);
    const step = history.stepBefore();
    const verdict = step ? this.#judge(step, history) : "progress";
    for (const { id, end } of this.#warnings) {
      const warned = history.stepBefore(end + 1);
      if (warned?.end === end && placeOf(warned).id === id) warned.results.at(-1)?.append(LOOP_WARNING);
    }
    return verdict;
  }

  #judge(step: HistoryStep, history: RequestHistory): LoopVerdict {
    const at = placeOf(step);
    const repeated = this.#conversations.find((each) => each.at.id === at.id && each.at.end === at.end);
    // The agent has sent a request again, or asks for a summary of the same history.
    if (repeated) return repeated.verdict === "warn" ? "repeating" : repeated.verdict;
    const steps = this.#takeConversation(at, history.stepBefore(step.start))?.steps ?? new RepeatedStepTracker();
    const verdict = steps.add(digestStep(step));
    if (this.#conversations.push({ at, steps, verdict }) > MAX_CONVERSATIONS) this.#conversations.shift();
    if (verdict === "warn" && this.#warnings.push(at) > MAX_WARNINGS) this.#warnings.shift();
    return verdict;
  }

  /** The conversation that a step continues: that of the step before it, or the latest if the history has shrunk. */
  #takeConversation({ end }: StepPlace, previous: HistoryStep | undefined): Conversation | undefined {
    const id = previous && placeOf(previous).id;
    const found = this.#conversations.findLastIndex(({ at }) => at.id === id);
    if (found >= 0) return this.#conversations.splice(found, 1)[0];
    return end < (this.#conversations.at(-1)?.at.end ?? 0) ? this.#conversations.pop() : undefined;
  }
}
