import semver from "semver";
import type { Ecosystem, Plan, Role } from "./ecosystem.js";
import { type Folder, keysAt, textAt, valueAt } from "./folder.js";
import {
  type Asked,
  anyVersion,
  findPin,
  IMAGE_MANAGERS,
  IMAGE_VERSIONS,
  inVersionFile,
  isInImage,
  pinned,
  type VersionRequest,
} from "./versions.js";
import { versionInWorkflows } from "./workflows.js";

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

/** For a range that the image's is not in: long-term releases first. */
const MAJORS = [22, 24, 26, 20, 18, 16, 14, 12, 10, 8];
const NAMED_RELEASES: Record<string, string> = {
  ...{ erbium: "12", fermium: "14", gallium: "16", hydrogen: "18", iron: "20", jod: "22", krypton: "24" },
  ...{ "*": "24", lts: "24", node: "26", current: "26", latest: "26", stable: "26" },
};

export function isLocked(folder: Folder, manager: Manager): boolean {
  return folder.has(...LOCKFILES[manager]);
}

function declaredManager(folder: Folder): { name?: string | undefined; version?: string | undefined } {
  const manifest = folder.json(MANIFEST);
  const [, name, version] = /^(\w+)@(.*)/.exec(textAt(manifest, "packageManager") ?? "") ?? [];
  const [engine] = [valueAt(manifest, "devEngines", "packageManager")].flat();
  return name ? { name, version } : { name: textAt(engine, "name"), version: textAt(engine, "version") };
}

function managerOf(folder: Folder): Manager {
  const managers = Object.keys(LOCKFILES) as Manager[];
  return (
    managers.find((name) => name === declaredManager(folder).name) ??
    managers.find((name) => isLocked(folder, name)) ??
    (folder.has("pnpm-workspace.yaml") ? "pnpm" : "npm")
  );
}

/** The version of its package manager that a project asks for, with Corepack's checksum if it gives one. */
export function pinnedManager(folder: Folder, name: Manager): Plan["packageManager"] {
  const declared = declaredManager(folder);
  const asked = (declared.name === name && declared.version) || findPin(folder, name)?.asked;
  const [version = "", checksum] = asked?.replace(/^v/, "").split("+") ?? [];
  if (!/^[\w.^~<>=| *-]{1,60}$/.test(version) || !semver.validRange(version)) return undefined;
  return { name, version, checksum: /^sha\d+\.[0-9a-f]+$/.test(checksum ?? "") ? checksum : undefined };
}

function inRange(asked: Asked): VersionRequest {
  const accepts = semver.validRange(asked.asked);
  if (!accepts) return anyVersion("node");
  if (isInImage("node", accepts)) return { tool: "node", ...asked, accepts, versions: [] };
  const major = MAJORS.find((each) => semver.satisfies(`${each}.999.0`, accepts));
  return { ...pinned("node", asked, `${major ?? semver.minVersion(accepts)}`), accepts };
}

export function nodeVersion(folder: Folder): VersionRequest {
  const inManifest = (each: Folder, asked: string | undefined): Asked | undefined =>
    asked ? { asked, source: each.pathOf(MANIFEST) } : undefined;
  const pin = findPin(
    folder,
    "node",
    (each) =>
      inVersionFile(each, ".nvmrc", ".node-version") ?? inManifest(each, textAt(each.json(MANIFEST), "volta", "node")),
  );
  if (pin) return pinned("node", pin, NAMED_RELEASES[pin.asked.toLowerCase().replace(/^lts\//, "")] ?? pin.asked);
  const manifest = folder.json(MANIFEST);
  const runtime = [valueAt(manifest, "devEngines", "runtime")].flat().find((each) => textAt(each, "name") === "node");
  const range = inManifest(folder, textAt(runtime, "version") ?? textAt(manifest, "engines", "node"));
  const request = range ? inRange(range) : anyVersion("node");
  if (!manifest || request.versions.length > 0) return request;
  // What runs on an older Node.js nearly always runs on the image's.
  const fits = (major: string): boolean =>
    semver.satisfies(`${major}.999.0`, request.accepts) && semver.ltr(IMAGE_VERSIONS.node ?? "", `${Number(major)}`);
  return versionInWorkflows(folder, "node", fits) ?? request;
}

/** `npm init` writes a test script that only fails. */
function hasTestScript(folder: Folder, manifest = MANIFEST): boolean {
  return !/no test specified/.test(textAt(folder.json(manifest), "scripts", "test") ?? "no test specified");
}

function hasWorkspaces(folder: Folder): boolean {
  return folder.has("pnpm-workspace.yaml") || keysAt(folder.json(MANIFEST), "workspaces").length > 0;
}

function roleOf(inner: Folder, outer: Folder): Role {
  if (hasWorkspaces(outer)) return "part";
  const words = textAt(outer.json(MANIFEST), "scripts", "test")?.split(/[\s=&;"']+/) ?? [];
  if (words.some((word) => outer.pathOf(word).replace(/\/$/, "") === inner.path)) return "used";
  return hasTestScript(inner) && (isLocked(inner, managerOf(inner)) || !hasTestScript(outer)) ? "separate" : "part";
}

/** The version to fetch, unless the image's is one of those asked for. */
function managerToFetch(folder: Folder, name: Manager): Plan["packageManager"] {
  const pin = pinnedManager(folder, name);
  return pin && name !== "bun" && semver.satisfies(IMAGE_MANAGERS[name], pin.version) ? undefined : pin;
}

interface ManagerRules {
  install(folder: Folder): string;
  test: string;
  /** Runs the test scripts of those workspace members that have one. */
  testMembers: string;
  /** Changes to the usual plan. */
  adjust?(plan: Plan, folder: Folder): Plan;
}

export function nodeEcosystem(name: Manager, rules: ManagerRules): Ecosystem {
  const plan = (folder: Folder): Plan => {
    const manifest = folder.json(MANIFEST);
    const hasDependencies =
      !manifest ||
      folder.has("pnpm-workspace.yaml") ||
      DEPENDENCY_FIELDS.some((key) => keysAt(manifest, key).length > 0);
    const hasInstallScript = INSTALL_SCRIPTS.some((script) => textAt(manifest, "scripts", script));
    const membersHaveTests =
      hasWorkspaces(folder) && folder.list(/\/package\.json$/).some((path) => hasTestScript(folder, path));
    const install = { command: rules.install(folder), need: hasDependencies ? "required" : "optional" } as const;
    return {
      install: hasDependencies || hasInstallScript ? [install] : [],
      test: hasTestScript(folder) ? rules.test : membersHaveTests ? rules.testMembers : undefined,
      toolchains: [nodeVersion(folder)],
      packageManager: managerToFetch(folder, name),
    };
  };
  return {
    name,
    language: "node",
    recognises: (folder) => folder.has(MANIFEST) && managerOf(folder) === name,
    plan: (folder) => rules.adjust?.(plan(folder), folder) ?? plan(folder),
    roleOf,
  };
}
