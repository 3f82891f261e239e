import semver from "semver";
import type { Ecosystem } from "./ecosystem.js";
import { type RepoFolder, textAtPath } from "./repo-folder.js";
import {
  anyVersionRequest,
  findVersionPin,
  pinnedVersionRequest,
  readVersionFile,
  type VersionPin,
  type VersionRequest,
} from "./tool-versions.js";

const MANIFEST = "Cargo.toml";

/** The file without `.toml` is either TOML or a bare channel. */
function readToolchainFile(folder: RepoFolder): VersionPin | undefined {
  for (const file of ["rust-toolchain", "rust-toolchain.toml"]) {
    const asked = textAtPath(folder.toml(file), "toolchain", "channel");
    if (asked) return { asked, source: folder.pathOf(file) };
  }
  return folder.text("rust-toolchain")?.includes("[") ? undefined : readVersionFile(folder, "rust-toolchain");
}

export function detectRustVersion(folder: RepoFolder): VersionRequest {
  const pin = findVersionPin(folder, "rust", readToolchainFile);
  if (pin) return pinnedVersionRequest("rust", pin, pin.asked.replace(/-(x86_64|aarch64)-.*/, ""));
  const manifest = folder.toml(MANIFEST);
  const asked =
    textAtPath(manifest, "package", "rust-version") ?? textAtPath(manifest, "workspace", "package", "rust-version");
  const least = semver.coerce(asked)?.version;
  const usual = anyVersionRequest("rust");
  if (!asked || !least) return usual;
  // It is a minimum, and the tests' own dependencies often need more.
  const accepts = `>=${least}`;
  const versions = semver.subset(usual.versions[0] ?? "*", accepts) ? usual.versions : [accepts, ...usual.versions];
  return { tool: "rust", asked, source: folder.pathOf(MANIFEST), accepts, versions };
}

/** A Python extension's Rust tests cannot be linked without the interpreter, and the Python tests cover it. */
function isPythonExtension(folder: RepoFolder): boolean {
  return folder
    .selfAndAncestors()
    .some(
      (each) =>
        /maturin|setuptools[-_]rust/.test(each.text("pyproject.toml") ?? "") &&
        textAtPath(each.toml("pyproject.toml"), "tool", "maturin", "bindings") !== "bin",
    );
}

export const cargoEcosystem: Ecosystem = {
  name: "cargo",
  language: "rust",
  recognises: (folder) => folder.has(MANIFEST),
  setup: (folder) => {
    const test = `cargo test${folder.toml(MANIFEST).workspace ? " --workspace" : ""}`;
    return {
      install: [{ command: "cargo fetch", need: "optional" }],
      ...(!isPythonExtension(folder) && { test, prepare: [{ command: `${test} --no-run`, need: "cache" }] }),
      toolchains: [detectRustVersion(folder)],
      outputFolders: ["target"],
    };
  },
};
