import { type Command, forEachChild, type SyntaxNode } from "unbash";

/** The node and all that is inside it, in the order of the source. */
export function descendants(node: SyntaxNode): SyntaxNode[] {
  const found: SyntaxNode[] = [];
  const visit = (each: SyntaxNode): void => {
    found.push(each);
    forEachChild(each, visit);
  };
  visit(node);
  return found;
}

export function simpleCommands(node: SyntaxNode): Command[] {
  return descendants(node).filter((each) => each.type === "Command");
}

/** A simple command's program and arguments, unquoted but not expanded. Any other node has none. */
export function commandWords(node: SyntaxNode | undefined): string[] {
  if (node?.type !== "Command" || !node.name) return [];
  return [node.name.value, ...node.args.map((arg) => (arg.type === "Word" ? arg.value : arg.text))];
}

export function programName(node: SyntaxNode | undefined): string {
  return commandWords(node)[0]?.replace(/^.*\//s, "") ?? "";
}

/** The first or the last command in a list, a pipeline or a group, at any depth. */
export function firstOrLastCommand(node: SyntaxNode | undefined, end: "first" | "last"): SyntaxNode | undefined {
  if (!node) return undefined;
  if ("commands" in node) return firstOrLastCommand(node.commands.at(end === "first" ? 0 : -1), end);
  if (node.type === "Statement" || node.type === "Redirected") return firstOrLastCommand(node.command, end);
  if (node.type === "BraceGroup" || node.type === "Subshell") return firstOrLastCommand(node.body, end);
  return node;
}
