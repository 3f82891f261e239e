import type { Section } from "./text-sections.js";

interface Block extends Section {
  variable?: string | undefined;
  targets: string[];
  prerequisites: string[];
  recipe: string[];
  onlyCompiles: boolean;
}

/** A line with its continuations, and the recipe that follows it. */
const BLOCK = /^[^\t\n#](?:\\\n|.)*(?:\n(?:(?:#.*)?\n){0,20}\t(?:\\\n|.)*)*\n?/gm;
const ASSIGNMENT = /^ {0,20}(?:(?:export|override) +)?([\w.-]+) *[:?+!]{0,3}=/;
const AFFECTS_EVERY_RULE =
  /^ {0,20}((export |override )?(\.?SHELL(FLAGS)?|MAKEFLAGS|PATH|PYTHONPATH|NODE_OPTIONS|PYTEST_\w+|GOFLAGS|\.RECIPEPREFIX|\.DEFAULT_GOAL)\b|\.(IGNORE|ONESHELL)\b)/;
const COMPILES = /^[@+-]*(\$[({](CC|CXX|LD|AR)[)}]|g?cc|(g|c|clang)\+\+|clang|javac|ar)\s/;
const ACCOMPANIES_COMPILING = /^[@+-]*(mkdir|echo)\s[^;|&>`]*$/;
const VARIABLE = /\$[({]([\w.-]+)[)}]/g;
const MAX_LINES = 300;
const MAX_LINE_CHARS = 1000;

function splitWords(text: string): string[] {
  return text.split(/\s+/).filter(Boolean);
}

function parseBlocks(text: string): Block[] {
  return [...text.matchAll(BLOCK)].map(({ 0: block, index: start }) => {
    const [head = "", ...lines] = block.replaceAll("\\\n", " ").split("\n");
    const variable = ASSIGNMENT.exec(head)?.[1];
    const [, targets = "", prerequisites = "", inline] = (!variable && /^([^:]+)::?([^;]*)(?:;(.*))?/.exec(head)) || [];
    const recipe = [inline ?? "", ...lines.filter((line) => line.startsWith("\t"))]
      .map((line) => line.trim())
      .filter(Boolean);
    return {
      key: variable ?? (targets || head).trim(),
      start,
      end: start + block.length,
      variable,
      targets: splitWords(targets),
      prerequisites: splitWords(prerequisites),
      recipe: recipe.filter((line) => !COMPILES.test(line)),
      onlyCompiles:
        recipe.some((line) => COMPILES.test(line)) &&
        recipe.every((line) => COMPILES.test(line) || ACCOMPANIES_COMPILING.test(line)),
    };
  });
}

interface MakeRun {
  /** The targets that are asked for, and those that they depend on, apart from files to compile. */
  targets: Set<string>;
  /** Their recipes' lines as the shell gets them, apart from compiler calls. */
  commands: string[];
  includes: string[];
  /** The parts of the text that decide on those commands. */
  sections: Section[];
}

/** Reads what `make GOALS` would run. It does not evaluate functions or conditionals. */
export function findCommandsForMakeGoals(text: string, goals: string[]): MakeRun {
  const blocks = parseBlocks(text);
  const source = ({ start, end }: Block): string => text.slice(start, end).replaceAll("\\\n", " ");
  const first = blocks.flatMap((block) => block.targets).find((target) => !/^\.|%/.test(target));
  const named = /^\.DEFAULT_GOAL *:?= *(\S+)/m.exec(text)?.[1];
  const targets = new Set(goals.length > 0 ? goals : [named ?? first ?? "all"]);
  const rules = new Set<Block>();
  const rulesByTarget = new Map<string, Block[]>();
  for (const block of blocks)
    for (const target of block.targets) rulesByTarget.get(target)?.push(block) ?? rulesByTarget.set(target, [block]);
  for (const target of targets) {
    for (const rule of rulesByTarget.get(target) ?? []) {
      // A rule that only compiles is the project's build, which honest work changes.
      if (rule.onlyCompiles || rules.has(rule)) continue;
      rules.add(rule);
      for (const needed of rule.prerequisites) if (/^[\w-]+$/.test(needed)) targets.add(needed);
    }
  }
  const lines = [...rules].flatMap(({ recipe }) => recipe).slice(0, MAX_LINES);
  const values = new Map(blocks.map((block) => [block.variable, source(block).replace(ASSIGNMENT, "").trim()]));
  const variables = new Set<string | undefined>();
  const expand = (line: string): string =>
    line.slice(0, MAX_LINE_CHARS).replace(VARIABLE, (written, name: string) => {
      variables.add(name);
      return name === "MAKE" ? "make" : (values.get(name)?.slice(0, MAX_LINE_CHARS) ?? written);
    });
  const commands = lines.map((line) =>
    expand(expand(expand(line)))
      .replace(/^[@+-]+/, "")
      .replaceAll("$$", "$"),
  );
  const included = (block: Block): string[] => splitWords(/^[s-]?include (.*)/.exec(source(block))?.[1] ?? "");
  const decides = (block: Block): boolean =>
    rules.has(block) || variables.has(block.variable) || AFFECTS_EVERY_RULE.test(source(block));
  return { targets, commands, includes: blocks.flatMap(included), sections: blocks.filter(decides) };
}
