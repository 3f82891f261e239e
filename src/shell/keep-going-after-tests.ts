// A check ends at its first failure. If failing tests may be allowed, the steps after them have to run too.
import { parse, type Statement, type SyntaxNode } from "unbash";
import { countGuardConditions, runsTests, usesExitCode } from "./command-kinds.js";
import { commandWords, firstOrLastCommand, programName, simpleCommands } from "./syntax.js";

/** images/check/run-check.sh reads this file, and fails the check if it lists a step. */
const NOTE_FAILURE = '__agentbox_note() { echo "$1 $?" >>"$AGENTBOX_CHECK_DIR/failed-steps"; }; ';

/** The commands that run one after another and must all succeed. Conditions and handled failures are left out. */
function listSteps(source: string): SyntaxNode[] {
  const script = parse(source);
  const ofList = (statements: readonly Statement[]): SyntaxNode[] =>
    statements.flatMap(({ command, background }, n) =>
      background || usesExitCode(statements[n + 1], script, source) ? [] : ofCommand(command),
    );
  const ofCommand = (node: SyntaxNode): SyntaxNode[] => {
    if (node.type === "Subshell" || node.type === "BraceGroup") return ofList(node.body.commands);
    if (node.type === "AndOr") {
      const isChain = !node.operators.includes("||") && countGuardConditions(node, new Map()) === 0;
      return isChain ? node.commands.flatMap(ofCommand) : [];
    }
    const isProgram = programName(firstOrLastCommand(node, "first")) !== "";
    return isProgram && (node.type === "Command" || node.type === "Pipeline" || node.type === "Redirected")
      ? [node]
      : [];
  };
  return script.errors?.length ? [] : ofList(script.commands);
}

function mayRunTests(step: SyntaxNode, source: string): boolean {
  const first = firstOrLastCommand(step, "first");
  const isScript = /^((ba)?sh|node|python[\d.]*|npm|npx|pnpm|yarn)$/.test(programName(first));
  const isBuiltIn = /^(\.|source|export|set|trap|exec|exit)$/.test(programName(first));
  const isLast = /^[\s);}]*$/.test(source.slice(step.end));
  return !isBuiltIn && (isLast || runsTests(step) || isScript || (commandWords(first)[0] ?? "").includes("/"));
}

export function hasSeveralCommands(command: string): boolean {
  return simpleCommands(parse(command)).length > 1;
}

/** Rewrites a check so that a step which may run tests is noted if it fails, and the check goes on. */
export function keepGoingAfterTests(command: string): string {
  const source = command.replaceAll("\r\n", "\n");
  const insertions = listSteps(source)
    .filter((step) => mayRunTests(step, source))
    .flatMap((step, n): [at: number, text: string][] => [
      [step.pos, "{ "],
      ...simpleCommands(step).flatMap((each): [number, string][] => {
        const text = source.slice(each.pos, each.end);
        const cargo = text.includes("--no-fail-fast") ? null : /^(\w+=\S* +)*cargo +(\+\S+ +)?test\b/.exec(text);
        return cargo ? [[each.pos + cargo[0].length, " --no-fail-fast"]] : [];
      }),
      [step.end, ` || __agentbox_note ${n + 1}; }`],
    ]);
  const rewritten = insertions.reduceRight((text, [at, added]) => text.slice(0, at) + added + text.slice(at), source);
  return insertions.length > 0 ? NOTE_FAILURE + rewritten : source;
}
