import { objectOf } from "../util/json.js";
import { listOf, textOf } from "./events.js";
import { type RawStep, resultStep, wordsStep } from "./steps.js";

type Fields = Record<string, unknown>;

/** Codex reports a command with the shell around it. That is taken off where the quoting is plain. */
function commandOf(line: string): string {
  const match = /^\S*sh -l?c (?:'([^']*)'|"([^"\\]*)"|([^\s'"]+))$/.exec(line);
  return match?.[1] ?? match?.[2] ?? match?.[3] ?? line;
}

function completedSteps(item: Fields): RawStep[] {
  const failed = item.status !== "completed";
  switch (item.type) {
    case "agent_message":
      return wordsStep("say", item.text);
    case "reasoning":
      return wordsStep("think", item.text);
    case "error":
      return wordsStep("error", item.message);
    case "command_execution":
      return [resultStep(textOf(item.aggregated_output), item.id, failed)];
    case "file_change": {
      const paths = listOf(item.changes).flatMap((change) => textOf(objectOf(change).path) ?? []);
      return [
        { type: "call", action: "edit", tool: item.type, call_id: textOf(item.id), text: paths.join("\n") },
        resultStep("", item.id, failed),
      ];
    }
    default:
      return [];
  }
}

export function codexSteps(event: Fields): RawStep[] {
  const item = objectOf(event.item);
  switch (event.type) {
    case "item.started": {
      if (item.type !== "command_execution") return [];
      const text = commandOf(textOf(item.command) ?? "");
      return [{ type: "call", action: "run", tool: item.type, call_id: textOf(item.id), text }];
    }
    case "item.completed":
      return completedSteps(item);
    case "error":
      return wordsStep("error", event.message);
    case "turn.failed":
    case "turn.aborted":
      return wordsStep("error", objectOf(event.error).message);
    default:
      return [];
  }
}
