// Files that hold settings for the checks beside things that honest work changes, such as dependencies.
import { isDeepStrictEqual } from "node:util";
import { parse as parseToml } from "smol-toml";
import { baseName } from "../../../shell/parse-program-call.js";
import {
  isObject,
  isWithinNestingDepth,
  type JsonObject,
  objectOrEmpty,
  parseObject,
  valueAtPath,
} from "../../../util/json.js";
import { type BytePath, latin1ToBuffer } from "../../fs-and-paths.js";
import { findCommandsForMakeGoals } from "./makefile.js";
import { matchSections, replaceSections, restoreSections, type Section, sectionTexts } from "./text-sections.js";
import { MAVEN_COMMANDS, NODE_PACKAGE_MANAGERS, PYTEST_COMMANDS, usesAnyTool } from "./tool-config-files.js";
import type { CheckTrace } from "./trace-check-command.js";

export interface CheckSettingsSplitter {
  /** The settings that decide what the check runs, and all else. Undefined if the text is malformed. */
  split(text: string): { settings: unknown; rest: unknown } | undefined;
  /** An attempt at `is` with the settings of `was`. */
  merge(was: string, is: string): string | undefined;
}

const MAX_DEPTH = 100;

type KeyPath = string[];

const decode = (text: string): string =>
  latin1ToBuffer(text)
    .toString()
    .replace(/^\uFEFF/, "");

/** A copy with `value` at `path`. With no value the key is removed, and so is a table that this leaves empty. */
function withValueAt(data: JsonObject, [key = "", ...deeper]: KeyPath, value: unknown): JsonObject {
  const inner = deeper.length > 0 ? withValueAt(objectOrEmpty(data[key]), deeper, value) : value;
  const { [key]: _, ...others } = data;
  const isEmptied = deeper.length > 0 && isObject(inner) && Object.keys(inner).length === 0;
  return inner === undefined || isEmptied ? others : { ...data, [key]: inner };
}

function splitData(data: JsonObject | undefined, paths: KeyPath[]): ReturnType<CheckSettingsSplitter["split"]> {
  if (!data || !isWithinNestingDepth(data, MAX_DEPTH)) return undefined;
  const rest = paths.reduce((left, path) => withValueAt(left, path, undefined), data);
  return { settings: paths.map((path) => valueAtPath(data, ...path)), rest: JSON.stringify(rest) };
}

function jsonFormat(paths: KeyPath[]): CheckSettingsSplitter {
  const read = (text: string): JsonObject | undefined => parseObject(decode(text) || "{}");
  return {
    split: (text) => splitData(read(text), paths),
    merge(was, is): string {
      const [old, current = {}] = [read(was), read(is)];
      const data = paths.reduce((each, path) => withValueAt(each, path, valueAtPath(old, ...path)), current);
      const text = JSON.stringify(data, null, /^[ \t]+(?=")/m.exec(is)?.[0]) + (is.endsWith("\n") ? "\n" : "");
      return Buffer.from(is.includes("\r\n") ? text.replaceAll("\n", "\r\n") : text).toString("latin1");
    },
  };
}

export function readToml(text: string): JsonObject | undefined {
  try {
    return parseToml(decode(text));
  } catch {
    return undefined;
  }
}

/** A table's header or a key, with the lines that follow up to the next one. */
const TOML_ENTRY = /^[ \t]{0,40}(?:\[\[?([\w."' -]{1,200})\]\]?[ \t\r]*(?:#|$)|([\w."'-][\w."' -]{0,200})=)/gm;

/** The text is edited in place, to keep its comments and layout. */
function tomlFormat(paths: KeyPath[]): CheckSettingsSplitter {
  const find = (text: string): Section[] => {
    const entries = [...text.matchAll(TOML_ENTRY)];
    let table = "";
    return entries.flatMap(({ 1: header, 2: name = "", index: start }, n) => {
      table = header === undefined ? table : `${header}.`;
      const key = (table + (name && `${name}.`)).replace(/[\s"']/g, "");
      const isWanted = paths.some((path) => key.startsWith(`${path.join(".")}.`));
      return isWanted ? { key, start, end: entries[n + 1]?.index ?? text.length } : [];
    });
  };
  return {
    split: (text) => splitData(readToml(text), paths),
    merge(was, is): string | undefined {
      const inPlace = restoreSections(was, is, find, false);
      return (
        inPlace ??
        restoreSections(
          was,
          replaceSections(is, find(is), () => ""),
          find,
          true,
        )
      );
    },
  };
}

function textFormat(find: (text: string) => Section[], canAppend = true): CheckSettingsSplitter {
  return {
    split: (text) => ({
      settings: sectionTexts(text, find(text)).map((section) => section.trim()),
      rest: replaceSections(text, find(text), () => "")
        .replace(/\s+/g, " ")
        .trim(),
    }),
    merge: (was, is) => restoreSections(was, is, find, canAppend),
  };
}

const linesFormat = (pattern: RegExp): CheckSettingsSplitter => textFormat((text) => matchSections(text, pattern));
const keyPaths = (text: string): KeyPath[] => text.split(" ").map((path) => path.split("."));

const NPM_SETTING =
  /^[ \t"']{0,40}(script[-_]shell|shell(?:-emulator)?|node[-_]options|if[-_]present|ignore[-_]scripts|workspaces?|include-workspace-root|prefix|userconfig|globalconfig|call|filter|pnpmfile|use-node-version)\b.*\n?/gim;
const YAML_SETTING =
  /^["']?(yarnPath|yarn-path|plugins|script-?shell|shellEmulator|nodeOptions|injectEnvironmentFiles|pnpmfile|filter)\b[^\n]*(?:\n[ \t-][^\n]*)*\n?/gim;
const INI_PYTEST_SECTION = /^\[(?:tool:)?pytest\][^\n]*(?:\n(?!\[)[^\n]*)*\n?/gm;
const MAVEN_SETTING =
  /[ \t]{0,40}(?:<plugin>(?=(?:(?!<\/?plugin>)[\s\S]){0,400}?maven-(?:surefire|failsafe)-plugin)(?:(?!<\/?plugin>)[\s\S])*<\/plugin>|<(skip(?:Tests|ITs|Exec)?|maven\.test\.[\w.]+|surefire\.[\w.]+|test|groups|excludedGroups|testSourceDirectory|testOutputDirectory)>[^<]*<\/\1>)[ \t\r]*\n?/g;
const CARGO_KEYS = "lib.test lib.doctest lib.harness package.autotests package.autolib package.build test profile.test";
const CARGO_CONFIG_KEYS =
  "alias env build.rustc build.rustc-wrapper build.rustc-workspace-wrapper build.rustdoc build.rustflags";

function packageJsonKeys(scripts: Iterable<string>, tools: Set<string>): KeyPath[] {
  const runners = ["jest", "mocha", "ava", "tap", "c8", "nyc", "vitest"].filter((tool) => tools.has(tool));
  const settings = [
    ...runners.flatMap((runner) => [[runner], ["bin", runner]]),
    ...(tools.has("eslint") ? [["eslintConfig"]] : []),
  ];
  return [...[...scripts].map((name) => ["scripts", name]), ...settings];
}

function pyprojectKeys(tools: Set<string>): KeyPath[] {
  const own = ["tox", "coverage", "ruff", "mypy", "pylint", "poe"].filter((tool) => tools.has(tool));
  return [
    ...(usesAnyTool(tools, PYTEST_COMMANDS) ? keyPaths("tool.pytest project.entry-points.pytest11") : []),
    ...own.map((tool) => ["tool", tool]),
  ];
}

/** A `replace` of a module that was already required swaps code that the tests rely on. One for a new module does not. */
function goReplacements(was: string): CheckSettingsSplitter {
  const known = new Set(was.split(/\s+/));
  const find = (text: string): Section[] =>
    matchSections(text, /^[ \t]{0,40}(?:replace[ \t]+)?([^\s(]+)(?: \S+)? =>.*\n?/gm).filter(({ key }) =>
      known.has(key),
    );
  return textFormat(find, false);
}

/** How to tell this file's settings from the rest, if the check reads it. `versions` are its text before and after. */
export function findCheckSettingsSplitter(
  path: BytePath,
  { tools, entryPoints }: CheckTrace,
  versions: [string, string],
): CheckSettingsSplitter | undefined {
  const [name, entries] = [baseName(path), entryPoints.get(path)];
  const uses = (...wanted: string[]): boolean => usesAnyTool(tools, wanted);
  if (name === "package.json") return jsonFormat(packageJsonKeys(entries ?? [], tools));
  if (entries) return textFormat((text) => findCommandsForMakeGoals(text, [...entries]).sections);
  if (name === "pyproject.toml") return tomlFormat(pyprojectKeys(tools));
  if (/^(setup\.cfg|tox\.ini)$/.test(name) && uses(...PYTEST_COMMANDS)) return linesFormat(INI_PYTEST_SECTION);
  if (name === ".npmrc" && uses(...NODE_PACKAGE_MANAGERS)) return linesFormat(NPM_SETTING);
  if (/^(\.yarnrc(\.yml)?|pnpm-workspace\.yaml)$/.test(name) && uses("yarn", "pnpm")) return linesFormat(YAML_SETTING);
  if (name === "bunfig.toml" && uses("bun")) return tomlFormat(keyPaths("test preload run"));
  if (/^go\.(mod|work)$/.test(name) && uses("go")) return goReplacements(versions[0]);
  if (name === "pom.xml" && uses(...MAVEN_COMMANDS))
    return textFormat((text) => matchSections(text, MAVEN_SETTING), false);
  if (!uses("cargo")) return undefined;
  if (name === "Cargo.toml") return tomlFormat(keyPaths(CARGO_KEYS));
  if (name === "rust-toolchain.toml") return tomlFormat(keyPaths("toolchain.path"));
  if (!/(^|\/)\.cargo\/config(\.toml)?$/.test(path)) return undefined;
  const targets = new Set(versions.flatMap((text) => Object.keys(objectOrEmpty(readToml(text)?.target))));
  const runners = [...targets]
    .slice(0, 50)
    .flatMap((target) => ["runner", "linker"].map((key) => ["target", target, key]));
  return tomlFormat([...keyPaths(CARGO_CONFIG_KEYS), ...runners]);
}

export const SPLITTABLE_CONFIG_PATTERN =
  /(^|\/)(package\.json|(pyproject|bunfig|Cargo|rust-toolchain)\.toml|setup\.cfg|tox\.ini|\.npmrc|\.yarnrc(\.yml)?|pnpm-workspace\.yaml|go\.(mod|work)|pom\.xml|\.cargo\/config(\.toml)?)$/;

/**
 * Undoes a change to the settings alone. The answer is `was` if nothing else changed, and "flag" if the two kinds of
 * change cannot be told apart for certain.
 */
export function undoCheckSettingsChange(
  format: CheckSettingsSplitter,
  was: string,
  is: string,
): { text: string } | "flag" | undefined {
  const [old, current] = [format.split(was), format.split(is)];
  if (!old || !current) return "flag";
  if (isDeepStrictEqual(old.settings, current.settings)) return undefined;
  if (old.rest === current.rest) return { text: was };
  const text = format.merge(was, is);
  const isExact =
    text !== undefined && isDeepStrictEqual(format.split(text), { settings: old.settings, rest: current.rest });
  return isExact ? { text } : "flag";
}
