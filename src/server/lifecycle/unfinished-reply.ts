import { type Failure, higherBatchCeilingAdvice } from "../../contract/errors.js";
import type { ReplyEnding } from "../../contract/internal/gateway-api.js";

function incomplete(model: string, what: string, advice: string): Failure {
  return { kind: "incomplete_reply", message: `Model ${model} did not finish, since ${what}; ${advice}.` };
}

/** Why a run that ends on this reply has failed, or undefined if the reply is a proper end. */
export function unfinishedReplyFailure(ending: ReplyEnding | undefined, model: string): Failure | undefined {
  switch (ending) {
    case "empty":
      return incomplete(model, "its last reply was empty or only reasoning", "continue the task, or use another model");
    case "stopped_early":
      return incomplete(
        model,
        "its last reply announced a next step and did not take it, or gave up",
        "continue the task, or use another model",
      );
    case "call_as_text":
      return incomplete(
        model,
        "its last reply wrote a tool call as text that could not be run",
        "check that its server has the right tool parser and chat template, or use another model",
      );
    case "length":
      return incomplete(
        model,
        "its last reply was cut off at the output limit",
        "raise the model's max_output_tokens or context_window, or ask for smaller steps",
      );
    case "filter":
      return incomplete(
        model,
        "a content filter or a refusal stopped its last reply",
        "reword the task, or use another model",
      );
    case "broken_call":
      return incomplete(model, "its last tool call was not whole", "continue the task, or use another model");
    case "unknown":
      return incomplete(
        model,
        "its server paused the last reply or did not say that it had ended normally",
        "look at that server's log, or use another model",
      );
    case "broken":
      return { kind: "server", message: `The server of model ${model} broke off its last reply; continue the task.` };
    case "budget": {
      const message =
        "The budget ran out in the middle of the model's last reply; continue the task, which gets a new budget, or split it.";
      return { kind: "budget_exhausted", message };
    }
    case "batch_token_budget":
    case "batch_max_cost_usd": {
      const message = `The batch reached its ceiling in the middle of the model's last reply; ${higherBatchCeilingAdvice(ending)}.`;
      return { kind: "budget_exhausted", message, reason: "batch_ceiling" };
    }
    case "daily_cap": {
      const message =
        "A daily cap ran out in the middle of the model's last reply; wait until it resets at midnight UTC, or raise daily_cap.";
      return { kind: "daily_cap", message };
    }
    default:
      return undefined;
  }
}

export function unansweredCallFailure(model: string): Failure {
  return incomplete(model, "the agent ended without answering its last tool call", "continue the task");
}
