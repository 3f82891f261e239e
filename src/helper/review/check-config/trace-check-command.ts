import { forEachChild, parse, type SyntaxNode } from "unbash";
import { onlyShowsOutput } from "../../../shell/command-kinds.js";
import {
  baseName,
  FOLDER_OPTION_PATTERN,
  operands,
  optionValues,
  type ProgramCall,
  parseProgramCall,
  SHELL_PROGRAM_PATTERN,
} from "../../../shell/parse-program-call.js";
import { commandWords } from "../../../shell/syntax.js";
import { parseObject } from "../../../util/json.js";
import type { BytePath } from "../../fs-and-paths.js";
import { compileGlob } from "../../glob.js";
import { isTestPath } from "../path-patterns.js";
import { findCommandsForMakeGoals } from "./makefile.js";
import { findPackageScripts } from "./package-scripts.js";
import {
  classifyScriptChange,
  isShellScript,
  isSourcePath,
  type RestoreOrFlag,
  redirectsStdoutToFile,
  type ScriptUse,
  startsTestRunner,
} from "./script-roles.js";
import { candidatePaths, createScopeInFolder, expandVariables, type Scope } from "./shell-scope.js";
import { folderOf, joinPath, type TreeReader } from "./tree-reader.js";

const MAX_COMMANDS = 5000;
const MAX_FOLDERS = 8;
const SCRIPT_ENDINGS = ["", ".js", ".cjs", ".mjs", ".ts", ".py", "/index.js", "/__main__.py", "/main.go"];
const MAKEFILES = ["GNUmakefile", "makefile", "Makefile"];
const INHERITED_PATH = /^\$\{?(PYTHON)?PATH\b/;
const RUNNER_HOOK = /setup|teardown|reporter|transform|environment|preset|runner|register|jest|vitest|mocha/i;
/** Settings also name sources with these words, in an alias or a coverage list. */
const MAYBE_RUNNER_HOOK = /helper|config|plugin/i;
const LOADED_BY_RUNNER: ScriptUse = { isExamined: false, isLoaded: true, isForRunner: true };
const IMPORTED: ScriptUse = { isExamined: true, isLoaded: true, isForRunner: false };

/** What a check command reaches in the tree that the task began with. */
export interface CheckTrace {
  /** The files that it runs or loads, and those that would be run in their place if they were added. */
  files: Map<BytePath, RestoreOrFlag>;
  /** The words of the commands that it runs, among which are the names of its tools. */
  tools: Set<string>;
  /** The folders in which Python looks for a module before it looks in the standard library. */
  pythonFolders: Set<BytePath>;
  /** The repository's folders that it puts on PATH. */
  pathFolders: Set<BytePath>;
  /** The scripts that it runs from each package.json, and the goals that it gives each Makefile. */
  entryPoints: Map<BytePath, Set<string>>;
}

class CheckTracer {
  readonly trace: CheckTrace = {
    files: new Map(),
    tools: new Set(),
    pythonFolders: new Set([""]),
    pathFolders: new Set(),
    entryPoints: new Map(),
  };
  readonly #base: TreeReader;
  readonly #seen = new Set<string>();
  #commandsLeft = MAX_COMMANDS;

  constructor(base: TreeReader) {
    this.#base = base;
  }

  shell(code: string, scope: Scope): Promise<void> {
    return this.#walk(parse(code.replaceAll("\r\n", "\n")), { ...scope, startsRunner: startsTestRunner(code) });
  }

  /** Follows the files that a runner's settings name, such as Jest's `setupFiles`. */
  async settings(text: string, folder: BytePath): Promise<void> {
    const scope = createScopeInFolder(folder);
    for (const word of new Set(text.replaceAll("<rootDir>", ".").match(/[\w./-]{1,200}/g))) {
      const isForRunner = RUNNER_HOOK.test(word);
      if ((isForRunner || MAYBE_RUNNER_HOOK.test(word)) && /[./]/.test(word))
        await this.#script(word, scope, { ...LOADED_BY_RUNNER, isForRunner }, true);
    }
  }

  #isNew(...key: unknown[]): boolean {
    const { size } = this.#seen;
    return this.#seen.add(JSON.stringify(key)).size > size;
  }

  #mark(path: BytePath, treatment: RestoreOrFlag): void {
    if (this.trace.files.get(path) !== "restore") this.trace.files.set(path, treatment);
  }

  async #walk(node: SyntaxNode, outer: Scope): Promise<void> {
    const scope = node.type === "Subshell" || node.type === "CommandExpansion" ? { ...outer } : outer;
    if (node.type === "Assignment" && node.value.type === "Word") this.#assign(node.name, node.value.value, scope);
    if (node.type === "For")
      this.#assign(node.name.value, node.wordlist?.map(({ value }) => value).join(" ") ?? "", scope);
    const children: SyntaxNode[] = [];
    forEachChild(node, (child) => void children.push(child));
    const last = node.type === "Pipeline" ? node.commands.at(-1) : undefined;
    for (const child of children) {
      const isExamined =
        /^(CommandExpansion|ProcessSubstitution)$/.test(child.type) ||
        (last && child !== last && !onlyShowsOutput(last));
      await this.#walk(child, isExamined ? { ...scope, isExamined } : scope);
    }
    if (node.type !== "Command" || this.#commandsLeft-- <= 0) return;
    const words = commandWords(node).flatMap((word) =>
      /^\$\{?\w+\}?$/.test(word) ? expandVariables(word, scope).split(" ") : expandVariables(word, scope),
    );
    const input = node.redirects.find((redirect) => redirect.type === "Redirect" && redirect.operator === "<");
    const isPlainShell = words.length === 1 && SHELL_PROGRAM_PATTERN.test(words[0] ?? "");
    await this.#command(
      isPlainShell && input?.type === "Redirect" ? [...words, input.target?.value ?? ""] : words,
      scope,
      redirectsStdoutToFile(node),
    );
  }

  #assign(name: string, written: string, scope: Scope): void {
    const value = expandVariables(written, scope);
    const folders = name === "PATH" ? this.trace.pathFolders : name === "PYTHONPATH" && this.trace.pythonFolders;
    if (!folders) scope.variables.set(name, value);
    else
      for (const entry of written.split(":").filter((each) => !INHERITED_PATH.test(each)))
        for (const path of candidatePaths(expandVariables(entry, scope), scope)) folders.add(path);
  }

  async #command(words: string[], scope: Scope, isSaved: boolean): Promise<void> {
    const call = parseProgramCall(words);
    const { program, args, script, module, shellCode } = call;
    const use = {
      isExamined: scope.isExamined,
      isLoaded: program === "." || program === "source",
      isForRunner: scope.startsRunner,
      isSaved,
    };
    for (const [name = "", value = ""] of call.variables.map((word) => word.split("=")))
      this.#assign(name, value, scope);
    if (/^(echo|printf|[ef]?grep|rg|cat|ls|test|\[)$/.test(program)) return;
    for (const word of words) this.trace.tools.add(baseName(word).replace(/^(python)[\d.]+$/, "$1"));
    if (program === "cd" || program === "pushd")
      scope.folders = candidatePaths(args.at(-1) ?? "", scope).slice(0, MAX_FOLDERS);
    if (program === "popd" || args[0] === "-" || scope.folders.length === 0)
      scope.folders = [...new Set([scope.home, ""])];
    if (module || /^(python|py\.?test)/.test(program)) {
      const starts = optionValues(args, /^(-[st]|--(start|top-level)-directory)$/).flatMap((word) =>
        candidatePaths(word, scope),
      );
      for (const folder of [...scope.folders, ...starts]) this.trace.pythonFolders.add(folder);
    }
    if (shellCode ?? program === "eval") await this.shell(shellCode ?? args.join(" "), scope);
    if (module) await this.#script(module.replaceAll(".", "/"), scope, use);
    if (script) await this.#script(script, scope, use);
    else if (!module)
      for (const folder of this.trace.pathFolders)
        await this.#script(program, { ...scope, folders: [folder] }, use, true);
    const plugins =
      (module ?? program) === "pytest" ? optionValues(args, /^-p$/).map((name) => name.replaceAll(".", "/")) : [];
    for (const file of [...call.loads, ...plugins]) await this.#script(file, scope, LOADED_BY_RUNNER);
    if (program === "diff" || program === "cmp")
      for (const path of args.flatMap((arg) => candidatePaths(arg, scope)))
        if (/expected|golden/i.test(path) && !isTestPath(path)) this.#mark(path, "flag");
    const [folder = "."] = optionValues(args, FOLDER_OPTION_PATTERN);
    const moved = { ...scope, folders: candidatePaths(folder, scope) };
    if (/^g?make$/.test(program)) await this.#make(args, moved);
    await this.#packageScripts(call, moved);
  }

  async #script(word: string, scope: Scope, use: ScriptUse, onlyIfPresent = false): Promise<void> {
    for (const named of candidatePaths(word, scope).filter(Boolean)) {
      if (!this.#isNew(named, use, onlyIfPresent)) continue;
      const choices = SCRIPT_ENDINGS.map((ending) => named + ending);
      const isGlob = named.includes("*");
      const paths = isGlob ? [...this.#base.files.keys()].filter(compileGlob(`/${named}`)) : choices;
      let isPresent = false;
      for (const [n, each] of paths.entries()) {
        const { path, links } = await this.#base.followLinks(each);
        if (!this.#base.files.has(path)) continue;
        isPresent = true;
        const text = await this.#base.text(path);
        const treatment = classifyScriptChange(each, text, use);
        // An earlier choice would be run in its place.
        if (treatment)
          for (const decides of [path, ...links, ...(isGlob ? [] : choices.slice(0, n))])
            this.#mark(decides, treatment);
        if (treatment) await this.#readScript(path, text, scope);
        if (!isGlob) break;
      }
      // Writing it may be the task, unless it is an optional file such as `.env`.
      const treatment = isPresent || onlyIfPresent ? undefined : classifyScriptChange(named, "", use);
      if (treatment && !isTestPath(named))
        for (const path of choices) this.#mark(path, use.isLoaded && /(^|\/)\.env/.test(path) ? "restore" : "flag");
    }
  }

  async #readScript(path: BytePath, text: string, outer: Scope): Promise<void> {
    // What a test runs is under test. So is what a script sources, if it then starts no runner.
    const isTest = isTestPath(path) && !startsTestRunner(text);
    const scope = { ...outer, home: folderOf(path), isExamined: isTest };
    if (isShellScript(path, text)) {
      if (!text.includes("\0")) await this.shell(text, scope);
      return;
    }
    if (path.endsWith(".py")) this.trace.pythonFolders.add(scope.home).add(scope.folders[0] ?? "");
    for (const word of text.match(/[\w-]+/g) ?? []) this.trace.tools.add(word);
    const anywhere = { ...scope, folders: [scope.home, ...scope.folders] };
    const imports = [...text.matchAll(/["'`]([\w./-]{1,200})["'`]|^(?:from|import) ([\w.]{1,200})/gm)];
    for (const [, file, module = ""] of imports) {
      const name = file ?? module.replaceAll(".", "/");
      if (!isSourcePath(name)) await this.#script(name, anywhere, IMPORTED, true);
    }
  }

  #addEntryPoints(path: BytePath, names: Iterable<string>): void {
    this.trace.entryPoints.set(path, new Set([...(this.trace.entryPoints.get(path) ?? []), ...names]));
  }

  async #packageScripts(call: ProgramCall, scope: Scope): Promise<void> {
    for (const { path, name, code } of await findPackageScripts(this.#base, call, scope.folders)) {
      this.#addEntryPoints(path, [name]);
      const home = folderOf(path);
      if (this.#isNew(path, name)) await this.shell(code, { ...scope, folders: [home], home });
    }
  }

  async #make(args: string[], scope: Scope): Promise<void> {
    const goals = operands(args, /^(-[Cf]|--(file|directory))$/).filter((arg) => !/=|^\d+$/.test(arg));
    const given = optionValues(args, /^(-f|--file)$/);
    for (const folder of scope.folders) {
      const choices = (given.length > 0 ? given : MAKEFILES).map((name) => joinPath(folder, name));
      const at = choices.findIndex((path) => this.#base.files.has(path));
      for (const earlier of choices.slice(0, Math.max(0, at))) this.#mark(earlier, "restore");
      if (at >= 0) await this.#makefile(choices[at] ?? "", goals, { ...scope, folders: [folder], home: folder });
    }
  }

  async #makefile(named: BytePath, goals: string[], scope: Scope): Promise<void> {
    if (!this.#isNew(named, goals)) return;
    const { path, links } = await this.#base.followLinks(named);
    for (const link of links) this.#mark(link, "restore");
    const { targets, commands, includes } = findCommandsForMakeGoals(await this.#base.text(path), goals);
    this.#mark(path, "flag");
    this.#addEntryPoints(path, targets);
    for (const target of targets) {
      // Make does nothing for a target that is not phony if a file has its name.
      const file = joinPath(scope.home, target);
      if (!this.#base.files.has(file) && !target.includes(".")) this.#mark(file, "restore");
    }
    for (const command of commands) await this.shell(command, scope);
    for (const include of includes) await this.#makefile(joinPath(scope.home, include), [...targets], scope);
  }
}

/** Follows a check command through the scripts, package.json files and Makefiles that it names. Nothing is run. */
export async function traceCheckCommand(
  base: TreeReader,
  command: string,
  settingsFiles: (tools: Set<string>) => BytePath[],
): Promise<CheckTrace> {
  const tracer = new CheckTracer(base);
  const bytes = Buffer.from(command).toString("latin1");
  await tracer.shell(bytes, createScopeInFolder(""));
  for (const named of settingsFiles(tracer.trace.tools)) {
    const { path, links } = await base.followLinks(named);
    if (links.length > 0) tracer.trace.files.set(path, "restore");
    await tracer.settings(await base.text(path), folderOf(named));
  }
  for (const path of [...tracer.trace.entryPoints.keys()].filter((each) => baseName(each) === "package.json")) {
    const { jest, mocha, ava } = parseObject(await base.text(path)) ?? {};
    await tracer.settings(JSON.stringify([jest, mocha, ava]), folderOf(path));
  }
  return tracer.trace;
}
