// For a step that runs without mounts, and so must be given the folders' own paths.
import { isObject } from "../../util/json.js";
import type { StepMount } from "./git-operation-interfaces.js";

const within = (parent: string, fields: string[]): string[] => fields.map((field) => `${parent}.${field}`);

// The fields of helper/step-types.ts that hold a path or a list of paths. Only these are rewritten, since a commit
// message, a file's text or a client's name for its repository may look like one.
const REPOSITORY = within("repository", ["work_tree", "git_dir", "common_dir"]);
const RESOLVE_REQUEST = ["roots.path", "roots.real", "path"];
const RESOLVE_RESULT = [...REPOSITORY, "borrows_from"];
const PATCHES = ["patchFile", "binaryPatchFile"];
const IN_REQUEST = [
  ...RESOLVE_REQUEST,
  ...within("resolve", RESOLVE_REQUEST),
  ...REPOSITORY,
  ...PATCHES,
  ...within("branch", PATCHES),
  ...["was", "writable", "into", "cached.objects", "store.objects", "store.results", "gitDir", "pack", "socket"],
  ...["runDir", "setupDir", "others", "dir", "dirs", "project.runDir", "project.home"],
];
const IN_ANSWER = within("result", ["path", ...RESOLVE_RESULT, ...within("resolved", RESOLVE_RESULT)]);

type Move = [from: string, to: string];

function moveField(value: unknown, keys: string[], moves: Move[]): unknown {
  if (Array.isArray(value)) return value.map((each) => moveField(each, keys, moves));
  const [key, ...deeper] = keys;
  if (key !== undefined) {
    return isObject(value) && key in value ? { ...value, [key]: moveField(value[key], deeper, moves) } : value;
  }
  if (typeof value !== "string") return value;
  const move = moves.find(([from]) => value === from || value.startsWith(`${from}/`));
  return move ? move[1] + value.slice(move[0].length) : value;
}

function movePaths(value: unknown, fields: string[], moves: Move[]): unknown {
  return fields.reduce((moved, field) => moveField(moved, field.split("."), moves), value);
}

/** A step's request, with each path under a mount's target replaced by the one under its source. */
export function requestWithSourcePaths(request: unknown, mounts: StepMount[]): unknown {
  const moves = mounts.map(({ source, target }): Move => [target, source]);
  return movePaths(request, IN_REQUEST, moves);
}

/** The reverse, for the step's answer. */
export function answerWithTargetPaths(answer: unknown, mounts: StepMount[]): unknown {
  const moves = mounts.map(({ source, target }): Move => [source, target]);
  return movePaths(answer, IN_ANSWER, moves);
}
