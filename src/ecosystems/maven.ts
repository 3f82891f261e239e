import { XMLParser } from "fast-xml-parser";
import semver from "semver";
import { valueAtPath } from "../util/json.js";
import type { Ecosystem } from "./ecosystem.js";
import { type RepoFolder, textAtPath } from "./repo-folder.js";
import {
  anyVersionRequest,
  findVersionPin,
  pinnedVersionRequest,
  readVersionFile,
  type VersionRequest,
} from "./tool-versions.js";

const MANIFEST = "pom.xml";
/** The JDKs to choose from. Each compiles for older releases too, and some Maven plugins need at least 17. */
const JDKS = [17, 21, 25];
/** Later JDKs no longer compile for Java 6. */
const OLD = { lastRelease: 6, jdk: 11 };

const parser = new XMLParser({ parseTagValue: false, processEntities: false });

const parsePom = (text: string): unknown => valueAtPath(parser.parse(text), "project");

/** `1.8`, `temurin-17.0.9+9` and jenv's `openjdk64-21` as 8, 17 and 21. */
function javaMajorVersion(version: string): number | undefined {
  return Number(/(?:^|[^\d.])(?:1\.)?(\d{1,2})(?!\d)/.exec(version.replace(/^[a-z]+64-/, ""))?.[1]) || undefined;
}

/** The Java releases that the build compiles for, and the least JDK that it enforces. */
function releasesIn(pom: unknown): number[] {
  const plugins = [
    valueAtPath(pom, "build", "plugins", "plugin"),
    valueAtPath(pom, "build", "pluginManagement", "plugins", "plugin"),
  ].flat();
  const settings = plugins.flatMap((plugin) =>
    [plugin, valueAtPath(plugin, "executions", "execution")].flat().map((each) => valueAtPath(each, "configuration")),
  );
  const keys = ["release", "testRelease", "source", "target"];
  const given = [
    ...[...keys.map((key) => `maven.compiler.${key}`), "java.version"].map((key) => textAtPath(pom, "properties", key)),
    ...settings.flatMap((each) => [
      ...keys.map((key) => textAtPath(each, key)),
      textAtPath(each, "rules", "requireJavaVersion", "version"),
    ]),
  ];
  const expand = (text = ""): string =>
    text.replace(/\$\{([\w.-]+)\}/g, (_, name) => textAtPath(pom, "properties", name) ?? "");
  return given.flatMap((text) => Number(/^[[(]?(?:1\.)?(\d{1,2})\b/.exec(expand(text))?.[1]) || []);
}

export function detectJavaVersion(folder: RepoFolder): VersionRequest {
  const pin = findVersionPin(folder, "java", (each) => readVersionFile(each, ".java-version"));
  if (pin) return pinnedVersionRequest("java", pin, `${javaMajorVersion(pin.asked) ?? pin.asked}`);
  const releases = releasesIn(folder.parsed(MANIFEST, parsePom));
  if (releases.length === 0) return anyVersionRequest("java");
  const release = Math.max(...releases);
  const jdk = release <= OLD.lastRelease ? OLD.jdk : (JDKS.find((each) => each >= release) ?? release);
  return {
    ...pinnedVersionRequest("java", { asked: `${release}`, source: folder.pathOf(MANIFEST) }, `${jdk}`),
    accepts: `>=${release}`,
  };
}

/** Before 3.9, Maven reads neither MAVEN_ARGS nor the proxy's settings. */
export function detectMavenVersion(folder: RepoFolder): VersionRequest {
  const pin = findVersionPin(folder, "maven");
  if (!pin) return anyVersionRequest("maven");
  const request = pinnedVersionRequest("maven", pin);
  return semver.intersects(request.accepts, ">=3.9.2")
    ? request
    : { ...request, versions: anyVersionRequest("maven").versions };
}

export const mavenEcosystem: Ecosystem = {
  name: "maven",
  language: "java",
  recognises: (folder) => folder.has(MANIFEST),
  setup: (folder) => ({
    // Maven fetches what it needs as it goes.
    install: [],
    prepare: [{ command: "bash /.agentbox/setup/prepare-maven.sh", need: "optional" }],
    test: "mvn test",
    toolchains: [detectJavaVersion(folder), detectMavenVersion(folder)],
    outputFolders: folder.list(/(^|\/)pom\.xml$/).map((path) => path.replace(/pom\.xml$/, "target")),
  }),
};
