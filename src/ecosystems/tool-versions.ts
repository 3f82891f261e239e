import semver from "semver";
import type { ToolchainName } from "../contract/identifiers.js";
import { valueAtPath } from "../util/json.js";
import { type RepoFolder, textAtPath } from "./repo-folder.js";

/** A version as a repository's file gives it. */
export interface VersionPin {
  asked: string;
  /** The file, from the top, or the tool that needs it. */
  source: string;
}

export interface VersionRequest extends Partial<VersionPin> {
  tool: ToolchainName;
  /** The semver range of versions that do what was asked. */
  accepts: string;
  /** What to try in turn, as conda version specs. With none, the image's own is used. */
  versions: string[];
}

/** What images/base has. */
export const IMAGE_TOOL_VERSIONS: Partial<Record<ToolchainName, string>> = { node: "24.16.0", python: "3.13.5" };

/** What images/package-managers has. pnpm 10 is the last that runs on Node.js 18 and 20, which projects pin. */
export const IMAGE_PACKAGE_MANAGERS = { npm: "10.9.11", pnpm: "10.34.10", yarn: "1.22.22" };

/** For a tool that the image lacks, when the repository names no version or one that cannot be had. */
const DEFAULT_VERSIONS: Partial<Record<ToolchainName, string>> = {
  go: ">=1.25",
  rust: ">=1.90",
  java: "17.*",
  maven: "3.9.*",
};

/** No version is in this range. */
const NONE = "<0.0.0";

/** How many leading numbers of a version must match for two releases to be interchangeable. */
const SERIES_LENGTH: Record<ToolchainName, number> = { node: 1, python: 2, go: 2, rust: 2, java: 1, maven: 2 };

/** Other names that version managers know a tool by. */
const ALIASES: Record<string, string> = { node: "nodejs", go: "golang" };

export function imageHasVersion(tool: ToolchainName, range: string): boolean {
  return semver.satisfies(IMAGE_TOOL_VERSIONS[tool] ?? "", range);
}

export function anyVersionRequest(tool: ToolchainName, asked?: VersionPin): VersionRequest {
  return { tool, ...asked, accepts: "*", versions: [DEFAULT_VERSIONS[tool] ?? []].flat() };
}

/** A version that is not published as a toolchain, such as a nightly build. */
export function unavailableVersionRequest(tool: ToolchainName, asked: VersionPin): VersionRequest {
  return { ...anyVersionRequest(tool, asked), accepts: NONE };
}

/** A pinned release such as `22` or `3.12.4`. Failing that, the newest of its series. */
export function pinnedVersionRequest(tool: ToolchainName, asked: VersionPin, version = asked.asked): VersionRequest {
  if (/^(latest|stable|system)$/.test(version)) return anyVersionRequest(tool, asked);
  const numbers = /^v?(\d{1,4}(?:\.\d{1,4}){0,2})(\.[x*])*$/.exec(version)?.[1]?.split(".").map(Number);
  if (!numbers) return unavailableVersionRequest(tool, asked);
  const accepts = numbers.join(".");
  if (imageHasVersion(tool, accepts)) return { tool, ...asked, accepts, versions: [] };
  const series = numbers.slice(0, SERIES_LENGTH[tool]).join(".");
  const wanted = [
    numbers.length === 3 ? `==${accepts}` : `${accepts}.*`,
    ...(imageHasVersion(tool, series) ? [] : [`${series}.*`]),
  ];
  return { tool, ...asked, accepts, versions: [...new Set([...wanted, ...anyVersionRequest(tool).versions])] };
}

function parseToolVersions(text: string): Map<string, string | undefined> {
  const lines = text.split("\n").map((line) => line.replace(/#.*/, "").trim().split(/\s+/));
  return new Map(lines.map(([name = "", version]) => [name, version]));
}

function readVersionManager(folder: RepoFolder, tool: string): VersionPin | undefined {
  const names = [tool, ALIASES[tool] ?? tool];
  for (const file of ["mise.toml", ".mise.toml"]) {
    const tools = folder.toml(file).tools;
    const [first] = [valueAtPath(tools, tool) ?? valueAtPath(tools, ALIASES[tool] ?? tool)].flat();
    const asked = textAtPath(first) ?? textAtPath(first, "version");
    if (asked) return { asked, source: folder.pathOf(file) };
  }
  const asked = names.map((name) => folder.parsed(".tool-versions", parseToolVersions)?.get(name)).find(Boolean);
  return asked ? { asked, source: folder.pathOf(".tool-versions") } : undefined;
}

/** Reads the version from the first of these files that has a line other than a comment. */
export function readVersionFile(folder: RepoFolder, ...files: string[]): VersionPin | undefined {
  for (const file of files) {
    const asked = /^[ \t]*([^\s#]+)/m.exec(folder.text(file) ?? "")?.[1];
    if (asked) return { asked, source: folder.pathOf(file) };
  }
  return undefined;
}

/** The nearest pin, from the project's folder upward: in mise's or asdf's file, or else in the tool's own. */
export function findVersionPin(
  folder: RepoFolder,
  tool: string,
  inOwnFile?: (each: RepoFolder) => VersionPin | undefined,
): VersionPin | undefined {
  return folder
    .selfAndAncestors()
    .map((each) => readVersionManager(each, tool) ?? inOwnFile?.(each))
    .find(Boolean);
}

/** For each tool, puts first the request whose lowest version satisfies all the other requests, if there is one. */
export function sortVersionRequests(requests: VersionRequest[]): VersionRequest[] {
  const suitsAll = ({ tool, accepts }: VersionRequest): boolean =>
    requests.every((other) => other.tool !== tool || acceptsVersion(other, semver.minVersion(accepts)?.version));
  // One that needs more than the image has goes before one that does not.
  const rank = (request: VersionRequest): number => (request.versions.length === 0 ? 2 : suitsAll(request) ? 0 : 1);
  return requests.toSorted((a, b) => rank(a) - rank(b));
}

export function acceptsVersion({ accepts }: Pick<VersionRequest, "accepts">, version: string | undefined): boolean {
  return semver.satisfies(semver.coerce(version) ?? "", accepts);
}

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
export function versionFromCiWorkflows(
  folder: RepoFolder,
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
  return nearest && pinnedVersionRequest(tool, nearest);
}
