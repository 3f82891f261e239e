import {
  type AndOr,
  type Command,
  type ParsedScript,
  type Pipeline,
  parse,
  type Statement,
  type SyntaxNode,
} from "unbash";
import {
  alwaysFails,
  countGuardConditions,
  type FunctionBodies,
  harmlessExitCodes,
  isNonQuietGrep,
  leavesLoop,
  neverEnds,
  onlyShowsOutput,
  runsTests,
  usesExitCode,
} from "./command-kinds.js";
import { defineStrictFunctions } from "./strict-functions.js";
import { commandWords, descendants, programName, simpleCommands } from "./syntax.js";

/** Linux allows 128 KiB in one argument. */
const MAX_SCRIPT_BYTES = 120_000;

interface Context {
  /** What a failure ends. With none, the user has taken care of failures. */
  ends: "script" | "subshell" | "function" | undefined;
  /** Whether something acts on the exit code of this code's last command, so that it must stay as it is. */
  keepsExitCode: boolean;
  /** `set +e` and `set +o pipefail` turn these off for the rest of their shell. */
  options: { errexit: boolean; pipefail: boolean };
}

function inSubshell(context: Context): Context {
  return { ...context, ends: "subshell", options: { ...context.options } };
}

function applySetCommand(command: Command, { options }: Context): void {
  const words = commandWords(command).join(" ");
  for (const [, sign, letters = "", name] of words.matchAll(/ ([+-])([a-zA-Z]+)(?: (errexit|pipefail))?/g)) {
    if (letters.includes("e") || name === "errexit") options.errexit = sign === "-";
    if (name === "pipefail") options.pipefail = sign === "-";
  }
}

/** Only ever inserts text, and never a line break, so the user's words, heredocs and line numbers stay as they are. */
class StrictRewriter {
  readonly #source: string;
  readonly #script: ParsedScript;
  readonly #insertions = new Map<number, string>();
  readonly #functions: FunctionBodies = new Map();
  readonly #definedWith = new Map<string, Context["options"]>();
  /** For each call of a program whose failure counts, its `keepsExitCode`. */
  readonly #calls = new Map<string, boolean[]>();
  readonly #waitsForAllJobs: boolean;
  readonly #killsJobs: boolean;

  constructor(source: string, script: ParsedScript) {
    this.#source = source;
    this.#script = script;
    const jobCommands = simpleCommands(script).filter((each) => /^(wait|p?kill|killall)$/.test(programName(each)));
    this.#waitsForAllJobs = jobCommands.length > 0 && jobCommands.every((each) => `${commandWords(each)}` === "wait");
    this.#killsJobs = jobCommands.some((each) => programName(each) !== "wait");
  }

  rewrite(): string {
    const options = { errexit: true, pipefail: true };
    this.#list(this.#script.commands, { ends: "script", keepsExitCode: true, options });
    this.#functionBodies();
    const places = [0, ...this.#insertions.keys()].sort((a, b) => a - b);
    const inserted = (at: number, n: number): string => (n > 0 && this.#insertions.get(at)) || "";
    return places.map((at, n) => inserted(at, n) + this.#source.slice(at, places[n + 1])).join("");
  }

  #insert(at: number, text: string): void {
    this.#insertions.set(at, (this.#insertions.get(at) ?? "") + text);
  }

  /** A function that serves only as a condition or a trap is left alone, unless it runs tests. */
  #functionBodies(): void {
    for (const [name, options] of [...this.#definedWith].reverse()) {
      const [body, calls = []] = [this.#functions.get(name), this.#calls.get(name)];
      if (!body || (calls.length === 0 && !runsTests(body))) continue;
      this.#definedWith.delete(name);
      const uses = simpleCommands(this.#script).filter((command) => programName(command) === name);
      const keepsExitCode = calls.includes(true) || uses.length !== calls.length;
      this.#command(body, { ends: "function", keepsExitCode, options });
      this.#functionBodies();
      return;
    }
  }

  #list(statements: readonly Statement[], outer: Context, isLoop = false): void {
    for (const [n, { command, background, end }] of statements.entries()) {
      const next = statements[n + 1];
      if (background) {
        if (this.#waitsForAllJobs) this.#insert(end, ' __agentbox_jobs+=" $!";');
      } else if (usesExitCode(next, this.#script, this.#source)) {
        const readsStages = this.#source.slice(command.pos, next?.end).includes("PIPESTATUS");
        if (!readsStages) this.#command(command, { ...outer, ends: undefined, keepsExitCode: true });
      } else {
        const context = { ...outer, keepsExitCode: outer.keepsExitCode && !next };
        // The exit code of a list's last command becomes that of what encloses it, which is checked in its turn.
        this.#statement(command, context, next !== undefined || isLoop);
      }
    }
  }

  #statement(node: Statement["command"], context: Context, needsCheck: boolean): void {
    const conditions = node.type === "AndOr" ? countGuardConditions(node, this.#functions) : 0;
    if (node.type === "AndOr" && conditions > 0) {
      this.#guard(node, conditions, context, needsCheck);
      return;
    }
    this.#command(node, context);
    const harmless = harmlessExitCodes(node, this.#source);
    if (node.type !== "Function" && (needsCheck || (harmless && !context.keepsExitCode)))
      this.#stopOnFailure(node, context, harmless);
  }

  #stopOnFailure(node: SyntaxNode, { ends, options }: Context, harmless?: string): void {
    if (!ends || !options.errexit) return;
    const line = ends === "script" ? this.#source.slice(0, node.pos).split("\n").length : 0;
    const codes = harmless ? `'0|${harmless}'` : "0";
    this.#insert(node.end, `; __agentbox_ok ${line} ${codes} "$_" || ${ends === "function" ? "return" : "exit"} $?`);
  }

  #guard(node: AndOr, count: number, context: Context, needsCheck: boolean): void {
    const [conditions, actions] = [node.commands.slice(0, count), node.commands.slice(count)];
    // A loop of tries that ends without a `break` has failed.
    const isRetry = leavesLoop(node) && conditions.some(runsTests);
    const becomesIf = !context.keepsExitCode && !isRetry && context.ends !== undefined && context.options.errexit;
    if (becomesIf) this.#insert(node.pos, "if ");
    for (const condition of conditions) this.#condition(condition, context);
    if (becomesIf) this.#insert(conditions.at(-1)?.end ?? 0, "; then :");
    if (needsCheck) this.#insert(actions[0]?.pos ?? 0, "{ ");
    for (const action of actions) this.#command(action, context);
    if (needsCheck) {
      this.#stopOnFailure(
        node,
        context,
        actions.length === 1 ? harmlessExitCodes(actions[0] ?? node, this.#source) : "",
      );
      this.#insert(node.end, "; }");
    }
    if (becomesIf) this.#insert(node.end, "; fi");
  }

  /** A condition may fail. But in `if npm test | tee log`, it is the tests that the user asks about. */
  #condition(node: SyntaxNode, context: Context): void {
    if (node.type === "Pipeline" && onlyShowsOutput(node.commands.at(-1))) this.#pipeline(node, context);
    else if (node.type === "Subshell" && runsTests(node)) this.#command(node, { ...context, keepsExitCode: true });
    else if (node.type === "Statement") this.#condition(node.command, context);
    else if (node.type === "AndOr" || node.type === "CompoundList" || (node.type === "Pipeline" && !node.operators[0]))
      for (const each of node.commands) this.#condition(each, context);
  }

  #command(node: SyntaxNode, context: Context): void {
    if (node.type === "Command") this.#simpleCommand(node, context);
    else if (node.type === "Pipeline") this.#pipeline(node, context);
    else if (node.type === "AndOr") this.#andOr(node, context);
    else if (node.type === "Redirected") this.#command(node.command, context);
    else if (node.type === "Subshell") this.#list(node.body.commands, inSubshell(context));
    else if (node.type === "BraceGroup") this.#list(node.body.commands, context);
    else if (node.type === "Case") for (const item of node.items) this.#list(item.body.commands, context);
    else if (node.type === "While" || node.type === "For" || node.type === "ArithmeticFor")
      this.#list(node.body.commands, context, true);
    else if (node.type === "If") {
      for (const branch of [node, ...node.elif]) {
        this.#condition(branch.clause, context);
        this.#list(branch.then.commands, context);
      }
      this.#list(node.else?.commands ?? [], context);
    } else if (node.type === "Function") {
      this.#functions.set(node.name.value, node.body);
      this.#definedWith.set(node.name.value, { ...context.options });
    }
  }

  #simpleCommand(node: Command, context: Context): void {
    const name = programName(node);
    this.#calls.set(name, [...(this.#calls.get(name) ?? []), context.keepsExitCode]);
    if (name === "set") applySetCommand(node, context);
    if (name === "wait" && this.#waitsForAllJobs) this.#insert(node.name?.pos ?? 0, "__agentbox_");
    else if (name === "wait" && !this.#killsJobs && commandWords(node)[1]?.startsWith("$"))
      this.#insert(node.name?.pos ?? 0, "__agentbox_each_");
    // Only a plain assignment, as in `out=$(npm test | tail)`, takes on the exit code of a substitution.
    const inner = node.name ? undefined : descendants(node).find((each) => each.type === "CommandExpansion");
    if (inner?.script && inner.text.startsWith("$(") && runsTests(inner))
      this.#list(inner.script.commands, { ...inSubshell(context), keepsExitCode: true });
  }

  #andOr({ commands, operators, pos, end }: AndOr, context: Context): void {
    if (this.#source.slice(pos, end).includes("PIPESTATUS")) return;
    for (const [n, command] of commands.entries()) {
      const or = operators.indexOf("||", n);
      const handler = or < 0 ? undefined : commands[or + 1];
      const keepsExitCode = context.keepsExitCode || n < operators.length;
      if (/^(true|:)$/.test(programName(handler))) continue;
      if (handler && operators[n] === "&&" && alwaysFails(commands[or], this.#functions))
        this.#condition(command, context);
      else if (!handler || alwaysFails(handler, this.#functions)) this.#command(command, { ...context, keepsExitCode });
      else this.#command(command, { ...context, keepsExitCode, ends: undefined });
    }
  }

  #pipeline({ commands, prefixes, end }: Pipeline, context: Context): void {
    const [first, last] = [commands[0], commands.at(-1)];
    const isNegated = prefixes.filter(({ type }) => type === "Negation").length % 2 === 1;
    if (!first || !last) return;
    if (first === last) {
      if (!isNegated) this.#command(first, context);
      return;
    }
    // `! a | grep -q x` asks about grep alone, and only tests are sure not to fail on purpose there.
    const negatesLast = isNegated && !onlyShowsOutput(last);
    if (!context.options.pipefail || (negatesLast && !runsTests(first))) return;
    // The inner `!` keeps the user's own `set -e` from acting before the stages' exit codes have been read.
    this.#insert(first.pos, "{ ! ");
    for (const [n, stage] of commands.entries()) {
      const drains = commands.slice(0, n).some(runsTests) ? "all" : n === 1 && neverEnds(first) ? "none" : "some";
      const isInverted = negatesLast && stage === last;
      if (stage !== first) this.#insert(stage.pos, isInverted ? "{ ! " : "{ ");
      if (!isInverted) this.#command(stage, { ...inSubshell(context), keepsExitCode: stage === last });
      if (stage !== first) this.#insert(stage.end, `; __agentbox_drain $? ${drains}; }`);
    }
    const kinds = commands.map((stage) => (isNonQuietGrep(stage) ? "s" : "-")).join("");
    this.#insert(end, `; ${negatesLast ? "! " : ""}__agentbox_pipe ${kinds} "\${PIPESTATUS[@]}"; }`);
  }
}

/**
 * Turns a user's command into a bash script that fails if any of its lines fails, or any command before a pipe.
 * `set -e -o pipefail` would miss a failure in `a && b` and in `! a`, and would fail `yes | head -1`.
 */
export function toStrictBashScript(command: string): string {
  const source = command.replaceAll("\r\n", "\n");
  const script = parse(source);
  const rewritten = script.errors?.length ? undefined : new StrictRewriter(source, script).rewrite();
  // Bash gets what could not be parsed as it was written, and reports the mistake in its own words.
  if (rewritten === undefined || Buffer.byteLength(rewritten) > MAX_SCRIPT_BYTES)
    return `set -e -o pipefail; ${source}`;
  return defineStrictFunctions(rewritten) + rewritten;
}
