import type { ReplyEnding } from "../../contract/internal/gateway-api.js";
import type { RunGrant } from "./budget-journal.js";

/** Each try may cost as much as a whole reply, so there are fewer than after an error. */
const MAX_TRIES_IN_A_ROW = 3;

const CONTINUE_REMINDER =
  "Your last reply was empty. If the task is not finished, go on with it. If it is, say briefly what you did.";

/** The reply that it answers may be discarded, so a model that had finished must say everything again. */
const GO_ON_REMINDER =
  "You stopped without making a tool call. Nobody can answer you during the task, so find what you need with your tools. If the task is not finished, make the call now. If it is, give your whole final answer, and do not end it with a colon or with what you will do.";

function failedCallReminder(problem: string): string {
  return `Your last reply wrote a tool call as text, and it was not run: ${problem}. Make the call properly, with one of the tools that you were given. If you only meant to quote it, give your whole answer again, with the call in a code fence after the words "For example:".`;
}

/** The agent tells the model of a broken call, which helps more. The budget has no room for another try. */
const WORTH_ASKING_AGAIN: ReadonlySet<ReplyEnding> = new Set(["empty", "length", "filter", "unknown", "broken"]);

export function isNormalEnding(ending: ReplyEnding | undefined): boolean {
  return ending === "answer" || ending === "calls";
}

/** Whether the model meant to make a call. It is then shown its text, and asked to go on. */
export function lacksIntendedCall(ending: ReplyEnding | undefined): boolean {
  return ending === "stopped_early" || ending === "call_as_text";
}

/** Decides when a run's unfinished replies are asked for again. */
export class AskAgainPolicy {
  readonly #maxTries: number;
  /** Counted over the run's requests, so that an agent's own retries do not multiply ours. */
  #triesInARow = 0;
  /** Asking a model to go on is a mend, so `model_retries` does not limit it. */
  #earlyStopsInARow = 0;

  constructor(modelRetries: number) {
    this.#maxTries = Math.min(modelRetries, MAX_TRIES_IN_A_ROW);
  }

  /** Takes note of a reply that stopped early. */
  shouldAskToGoOn(): boolean {
    return this.#earlyStopsInARow++ < MAX_TRIES_IN_A_ROW;
  }

  /** Takes note of a reply. `replaceable` says that the agent has seen none of it. */
  shouldAskAgain(ending: ReplyEnding | undefined, replaceable: boolean, grant: RunGrant): boolean {
    if (isNormalEnding(ending)) [this.#triesInARow, this.#earlyStopsInARow] = [0, 0];
    if (lacksIntendedCall(ending)) return replaceable && this.shouldAskToGoOn();
    if (!ending || !replaceable || !WORTH_ASKING_AGAIN.has(ending)) return false;
    if (ending === "length" && grant.recovers_from_length) return false;
    return this.#triesInARow++ < this.#maxTries;
  }
}

/**
 * What is added to the conversation for the next try, which is the request's `retries`th. A model that takes itself to
 * be done answers the same request with nothing every time. The first try is plain, since some chat templates refuse a
 * user's message after a tool's.
 */
export function retryReminderText(
  ending: ReplyEnding | undefined,
  retries: number,
  failedCall?: string,
): string | undefined {
  if (ending === "call_as_text" && failedCall) return failedCallReminder(failedCall);
  if (ending === "stopped_early") return GO_ON_REMINDER;
  return ending === "empty" && retries > 1 ? CONTINUE_REMINDER : undefined;
}
