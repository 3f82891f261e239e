import semver from "semver";
import type { RepositoryFolder } from "./repository-folder.js";
import { IMAGE_TOOL_VERSIONS, requestPinnedVersion, type VersionRequest } from "./toolchain-versions.js";

type ImageTool = "node" | "python";

/** A series as a workflow writes it, such as `22.x` or `"3.10"`. */
const SERIES: Record<ImageTool, RegExp> = { node: /(?<![\w.])\d\d(?!\w)/g, python: /(?<![\w.-])3\.(\d\d?|x)(?!\w)/g };

/** These say little about what the tests run on. */
const NOT_FOR_TESTS = /publish|release|deploy|docs?\b/i;

/** Finds the series under a key such as `node-version` or a matrix's `node`, in a list of either style or alone. */
function readerFor(tool: ImageTool): (workflow: string) => string[] {
  const key = String.raw`(?<![\w.-])${tool}(?:[-_]versions?)?:[ \t]*`;
  const value = String.raw`\[[^\]]{0,500}\]|(?:\n[ \t]*- ['"]?\d.*)+|[^\n,}#]*`;
  const pattern = new RegExp(`${key}(${value})`, "g");
  return (workflow) => [
    ...new Set([...workflow.matchAll(pattern)].flatMap(([, text = ""]) => text.match(SERIES[tool]) ?? [])),
  ];
}

const READERS = { node: readerFor("node"), python: readerFor("python") };

/**
 * If the repository's GitHub workflows never use the image's version, gives the nearest one that they use and that
 * `fits`. Manifests often allow more versions than their development tools run on.
 */
export function versionInWorkflows(
  folder: RepositoryFolder,
  tool: ImageTool,
  fits: (series: string) => boolean,
): VersionRequest | undefined {
  const top = folder.selfAndAncestors().at(-1) ?? folder;
  const workflows = top.list(/^\.github\/workflows\//).filter((source) => !NOT_FOR_TESTS.test(source));
  const used = workflows.flatMap((source) =>
    (top.parsed(source, READERS[tool]) ?? []).map((asked) => ({ asked, source })),
  );
  const image = IMAGE_TOOL_VERSIONS[tool] ?? "";
  if (used.some(({ asked }) => semver.satisfies(image, asked))) return undefined;
  const numberOf = (version: string): number => Number(version.split(".")[tool === "node" ? 0 : 1]);
  const distance = (version: string): number => Math.abs(numberOf(version) - numberOf(image));
  const [nearest] = used.filter(({ asked }) => fits(asked)).sort((a, b) => distance(a.asked) - distance(b.asked));
  return nearest && requestPinnedVersion(tool, nearest);
}
