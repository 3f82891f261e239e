import semver from "semver";
import { valueAtPath } from "../util/json.js";
import type { DetectedProjectSetup, Ecosystem, NestedProjectRole } from "./ecosystem.js";
import { keysAtPath, type RepoFolder, textAtPath } from "./repo-folder.js";
import {
  anyVersionRequest,
  findVersionPin,
  IMAGE_PACKAGE_MANAGERS,
  imageHasVersion,
  pinnedVersionRequest,
  readVersionFile,
  type VersionPin,
  type VersionRequest,
  versionFromCiWorkflows,
} from "./tool-versions.js";

// What npm, pnpm, Yarn and Bun have in common.

const MANIFEST = "package.json";
const DEPENDENCY_FIELDS = ["dependencies", "devDependencies", "optionalDependencies", "peerDependencies", "workspaces"];
const INSTALL_SCRIPTS = ["preinstall", "install", "postinstall", "prepare"];

const LOCKFILES = {
  pnpm: ["pnpm-lock.yaml"],
  yarn: ["yarn.lock"],
  npm: ["package-lock.json", "npm-shrinkwrap.json"],
  bun: ["bun.lock", "bun.lockb"],
};
type Manager = keyof typeof LOCKFILES;

/** The versions to try when the image's Node.js is outside the range, long-term releases first. */
const MAJORS = [22, 24, 26, 20, 18, 16, 14, 12, 10, 8];
const NAMED_RELEASES: Record<string, string> = {
  ...{ erbium: "12", fermium: "14", gallium: "16", hydrogen: "18", iron: "20", jod: "22", krypton: "24" },
  ...{ "*": "24", lts: "24", node: "26", current: "26", latest: "26", stable: "26" },
};

export function hasLockfile(folder: RepoFolder, manager: Manager): boolean {
  return folder.has(...LOCKFILES[manager]);
}

function declaredManager(folder: RepoFolder): { name?: string | undefined; version?: string | undefined } {
  const manifest = folder.json(MANIFEST);
  const [, name, version] = /^(\w+)@(.*)/.exec(textAtPath(manifest, "packageManager") ?? "") ?? [];
  const [engine] = [valueAtPath(manifest, "devEngines", "packageManager")].flat();
  return name ? { name, version } : { name: textAtPath(engine, "name"), version: textAtPath(engine, "version") };
}

function detectManager(folder: RepoFolder): Manager {
  const managers = Object.keys(LOCKFILES) as Manager[];
  return (
    managers.find((name) => name === declaredManager(folder).name) ??
    managers.find((name) => hasLockfile(folder, name)) ??
    (folder.has("pnpm-workspace.yaml") ? "pnpm" : "npm")
  );
}

/** The version of its package manager that a project asks for, with Corepack's checksum if it gives one. */
export function pinnedPackageManager(folder: RepoFolder, name: Manager): DetectedProjectSetup["packageManager"] {
  const declared = declaredManager(folder);
  const asked = (declared.name === name && declared.version) || findVersionPin(folder, name)?.asked;
  const [version = "", checksum] = asked?.replace(/^v/, "").split("+") ?? [];
  if (!/^[\w.^~<>=| *-]{1,60}$/.test(version) || !semver.validRange(version)) return undefined;
  return { name, version, checksum: /^sha\d+\.[0-9a-f]+$/.test(checksum ?? "") ? checksum : undefined };
}

function requestVersionInRange(asked: VersionPin): VersionRequest {
  const accepts = semver.validRange(asked.asked);
  if (!accepts) return anyVersionRequest("node");
  if (imageHasVersion("node", accepts)) return { tool: "node", ...asked, accepts, versions: [] };
  const major = MAJORS.find((each) => semver.satisfies(`${each}.999.0`, accepts));
  return { ...pinnedVersionRequest("node", asked, `${major ?? semver.minVersion(accepts)}`), accepts };
}

export function detectNodeVersion(folder: RepoFolder): VersionRequest {
  const inManifest = (each: RepoFolder, asked: string | undefined): VersionPin | undefined =>
    asked ? { asked, source: each.pathOf(MANIFEST) } : undefined;
  const pin = findVersionPin(
    folder,
    "node",
    (each) =>
      readVersionFile(each, ".nvmrc", ".node-version") ??
      inManifest(each, textAtPath(each.json(MANIFEST), "volta", "node")),
  );
  if (pin)
    return pinnedVersionRequest(
      "node",
      pin,
      NAMED_RELEASES[pin.asked.toLowerCase().replace(/^lts\//, "")] ?? pin.asked,
    );
  const manifest = folder.json(MANIFEST);
  const runtime = [valueAtPath(manifest, "devEngines", "runtime")]
    .flat()
    .find((each) => textAtPath(each, "name") === "node");
  const range = inManifest(folder, textAtPath(runtime, "version") ?? textAtPath(manifest, "engines", "node"));
  const request = range ? requestVersionInRange(range) : anyVersionRequest("node");
  if (!manifest || request.versions.length > 0) return request;
  // Workflows that name nothing newer than 18 are more likely forgotten than meant, and pnpm 11 needs 22.
  const pnpmMajor = semver.minVersion(pinnedPackageManager(folder, "pnpm")?.version ?? "0")?.major ?? 0;
  const oldest = pnpmMajor >= 11 ? 22 : 20;
  const fits = (major: string): boolean =>
    Number(major) >= oldest && semver.satisfies(`${major}.999.0`, request.accepts);
  return versionFromCiWorkflows(folder, "node", fits) ?? request;
}

/** `npm init` writes a test script that only fails. */
function hasTestScript(folder: RepoFolder, manifest = MANIFEST): boolean {
  return !/no test specified/.test(textAtPath(folder.json(manifest), "scripts", "test") ?? "no test specified");
}

function hasWorkspaces(folder: RepoFolder): boolean {
  return folder.has("pnpm-workspace.yaml") || keysAtPath(folder.json(MANIFEST), "workspaces").length > 0;
}

function nestedRole(inner: RepoFolder, outer: RepoFolder): NestedProjectRole {
  if (hasWorkspaces(outer)) return "part";
  const words = textAtPath(outer.json(MANIFEST), "scripts", "test")?.split(/[\s=&;"']+/) ?? [];
  if (words.some((word) => outer.pathOf(word).replace(/\/$/, "") === inner.path)) return "used";
  return hasTestScript(inner) && (hasLockfile(inner, detectManager(inner)) || !hasTestScript(outer))
    ? "separate"
    : "part";
}

/** The package manager to fetch, or undefined if the image's version will do. */
function managerToFetch(folder: RepoFolder, name: Manager): DetectedProjectSetup["packageManager"] {
  const pin = pinnedPackageManager(folder, name);
  return pin && name !== "bun" && semver.satisfies(IMAGE_PACKAGE_MANAGERS[name], pin.version) ? undefined : pin;
}

interface ManagerRules {
  install(folder: RepoFolder): string;
  test: string;
  /** Runs the test scripts of those workspace members that have one. */
  testMembers: string;
  /** Changes to the usual plan. */
  adjust?(setup: DetectedProjectSetup, folder: RepoFolder): DetectedProjectSetup;
}

export function createNodeEcosystem(name: Manager, rules: ManagerRules): Ecosystem {
  const setup = (folder: RepoFolder): DetectedProjectSetup => {
    const manifest = folder.json(MANIFEST);
    const hasDependencies =
      !manifest ||
      folder.has("pnpm-workspace.yaml") ||
      DEPENDENCY_FIELDS.some((key) => keysAtPath(manifest, key).length > 0);
    const hasInstallScript = INSTALL_SCRIPTS.some((script) => textAtPath(manifest, "scripts", script));
    const membersHaveTests =
      hasWorkspaces(folder) && folder.list(/\/package\.json$/).some((path) => hasTestScript(folder, path));
    const install = { command: rules.install(folder), need: hasDependencies ? "required" : "optional" } as const;
    return {
      install: hasDependencies || hasInstallScript ? [install] : [],
      test: hasTestScript(folder) ? rules.test : membersHaveTests ? rules.testMembers : undefined,
      toolchains: [detectNodeVersion(folder)],
      packageManager: managerToFetch(folder, name),
    };
  };
  return {
    name,
    language: "node",
    recognises: (folder) => folder.has(MANIFEST) && detectManager(folder) === name,
    setup: (folder) => rules.adjust?.(setup(folder), folder) ?? setup(folder),
    nestedRole,
  };
}
