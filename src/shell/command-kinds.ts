// What a command's exit code means, as far as its words tell.
import type { AndOr, Command, ParsedScript, Statement, SyntaxNode } from "unbash";
import { commandWords, descendants, firstOrLastCommand, programName, simpleCommands } from "./syntax.js";

const PRINTS = /^(echo|printf)$/;
const TEST_WORD =
  /(^|[^a-z])(tests?|spec|checks?|lint|ci|verify)([^a-z]|$)|^(py\.?test|unittest|tox|jest|vitest|mocha|eslint|tsc|make|mvnw?|gradlew?)$/i;
const ONLY_READS_FILES = /^(\[|test|echo|printf|yes|ls|cat|head|tail|tee|[ef]?grep|rg|find|git|sed|awk|wc|cd|gofmt)$/;
const REPORTS_SUCCESS = /\b(ok|pass(ed|es)?|success(ful)?|good|correct)\b/i;

/** Whether it seems to run tests or a linter, which end by themselves and are not meant to fail. */
export function runsTests(node: SyntaxNode): boolean {
  const isTestWord = (word: string): boolean => !/\s/.test(word) && TEST_WORD.test(word.replace(/^.*\/(?=.)/, ""));
  const isTest = (command: Command): boolean =>
    !ONLY_READS_FILES.test(programName(command)) && commandWords(command).some(isTestWord);
  return !descendants(node).some(({ type }) => type === "While") && simpleCommands(node).some(isTest);
}

/** A writer that only a closed pipe stops. */
export function neverEnds(node: SyntaxNode): boolean {
  if (node.type !== "While") return /^(yes\b|tail .*(?<= )-\w*[fF])/.test(commandWords(node).join(" "));
  const leaves = simpleCommands(node).some((command) => /^(break|exit|return)$/.test(programName(command)));
  return node.kind === "while" && /^(true|:)$/.test(programName(firstOrLastCommand(node.clause, "last"))) && !leaves;
}

/** A search whose output is what matters, and whose exit code 1 only says that it found nothing. */
export function isNonQuietGrep(node: SyntaxNode | undefined): boolean {
  const words = commandWords(node);
  const isGrep = /^([efz]?grep|rg|pgrep)$/.test(programName(node)) || (words[0] === "git" && words[1] === "grep");
  return isGrep && !words.some((word) => /^-[a-zA-Z]*q|^--quiet$/.test(word));
}

/** The end of a pipeline that shows or saves the output, and has no opinion of it. */
export function onlyShowsOutput(node: SyntaxNode | undefined): boolean {
  return /^(tee|tail|head|cat)$/.test(programName(node));
}

function isCondition(node: SyntaxNode | undefined): boolean {
  if (node?.type === "Pipeline") return node.commands.length === 1 && isCondition(node.commands[0]);
  if (node?.type === "Redirected") return isCondition(node.command);
  if (node?.type === "TestCommand" || node?.type === "ArithmeticCommand") return true;
  return /^(\[|test|which|type|hash|command -[vV])( |$)/.test(commandWords(node).join(" "));
}

/** The functions that a script defines, by name. */
export type FunctionBodies = Map<string, SyntaxNode>;

/** Whether it ends in `exit 1` or the like, itself or in the function that it calls. */
export function alwaysFails(node: SyntaxNode | undefined, functions?: FunctionBodies): boolean {
  const last = firstOrLastCommand(node, "last");
  const body = functions?.get(programName(last));
  return body ? alwaysFails(body) : /^(false$|(exit|return) (?!0$))/.test(commandWords(last).join(" "));
}

export function leavesLoop(node: SyntaxNode | undefined): boolean {
  return /^(break|continue)$/.test(programName(firstOrLastCommand(node, "last")));
}

function setsFlag(node: SyntaxNode | undefined): boolean {
  return node?.type === "Command" && !node.name && simpleCommands(node).length === 1;
}

/**
 * In a guard such as `[ -f .env ] && . ./.env` or `grep -q TODO x && exit 1`, the number of commands that only decide
 * whether the rest runs. It is 0 for a list in which every command has to succeed.
 */
export function countGuardConditions({ commands, operators }: AndOr, functions: FunctionBodies): number {
  const last = commands.at(-1);
  if (operators.at(-1) !== "&&") return 0;
  if (alwaysFails(last, functions) || leavesLoop(last) || setsFlag(last)) return commands.length - 1;
  const end = firstOrLastCommand(last, "last");
  const reportsSuccess = PRINTS.test(programName(end)) && REPORTS_SUCCESS.test(commandWords(end).join(" "));
  const asserts = isCondition(last) || /grep$/.test(programName(end));
  const count = commands.findIndex((command) => !isCondition(command));
  return asserts || operators.includes("||") || (reportsSuccess && count === commands.length - 1) ? 0 : count;
}

/** A pattern of the exit codes besides 0 that are no failure for this command. */
export function harmlessExitCodes(node: SyntaxNode, source: string): string | undefined {
  const text = source.slice(node.pos, node.end);
  const name = programName(node);
  if (node.type === "ArithmeticCommand" || name === "let") return /\+\+|--|[^=!<>]=[^=]/.test(text) ? "1" : undefined;
  if (/^(read|kill|pkill|killall)$/.test(name)) return "1";
  if (name === "wait") return /\b(p?kill|killall)\b/.test(source) ? "130|137|143" : undefined;
  if (node.type !== "Command" || node.name) return undefined;
  // As in `found=$(grep -r TODO src)`.
  const last = simpleCommands(node).at(-1);
  return isNonQuietGrep(last) || isCondition(last) || programName(last) === "diff" ? "1" : undefined;
}

/** Whether the statement acts on the exit code of the one before it. Printing it is not acting on it. */
export function usesExitCode(statement: Statement | undefined, script: ParsedScript, source: string): boolean {
  let first = firstOrLastCommand(statement, "first");
  if (first?.type === "If") first = firstOrLastCommand(first.clause, "first");
  if (first?.type === "Case") first = first.word;
  else if (first && "body" in first && first.type !== "ArithmeticCommand") return false;
  const text = (node: SyntaxNode): string => source.slice(node.pos, node.end);
  // In single quotes, as in `trap 'exit $?' EXIT`, it is the exit code of some later command.
  const expanded = first && text(first).replace(/("[^"]*")|'[^']*'/g, "$1");
  if (!first || !/\$\{?\?|PIPESTATUS/.test(expanded ?? "") || PRINTS.test(programName(statement?.command)))
    return false;
  const variable = /^(?:local )?(\w+)=/.exec(text(first))?.[1];
  if (!variable) return true;
  const mention = new RegExp(`\\b${variable}\\b(?!=[^=])`);
  return descendants(script).some((node) => {
    if (node.type === "Case") return mention.test(text(node.word));
    const acts = node.type === "Command" ? !PRINTS.test(programName(node)) : isCondition(node);
    return acts && node !== first && mention.test(text(node));
  });
}
