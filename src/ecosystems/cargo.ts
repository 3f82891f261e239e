import semver from "semver";
import type { Ecosystem } from "./ecosystem.js";
import { type Folder, textAt } from "./folder.js";
import { type Asked, anyVersion, findPin, inVersionFile, pinned, type VersionRequest } from "./versions.js";

const MANIFEST = "Cargo.toml";

/** The file without `.toml` is either TOML or a bare channel. */
function inToolchainFile(folder: Folder): Asked | undefined {
  for (const file of ["rust-toolchain", "rust-toolchain.toml"]) {
    const asked = textAt(folder.toml(file), "toolchain", "channel");
    if (asked) return { asked, source: folder.pathOf(file) };
  }
  return folder.text("rust-toolchain")?.includes("[") ? undefined : inVersionFile(folder, "rust-toolchain");
}

export function rustVersion(folder: Folder): VersionRequest {
  const pin = findPin(folder, "rust", inToolchainFile);
  if (pin) return pinned("rust", pin, pin.asked.replace(/-(x86_64|aarch64)-.*/, ""));
  const manifest = folder.toml(MANIFEST);
  const asked = textAt(manifest, "package", "rust-version") ?? textAt(manifest, "workspace", "package", "rust-version");
  const least = semver.coerce(asked)?.version;
  const usual = anyVersion("rust");
  if (!asked || !least) return usual;
  // It is a minimum, and the tests' own dependencies often need more.
  const accepts = `>=${least}`;
  const versions = semver.subset(usual.versions[0] ?? "*", accepts) ? usual.versions : [accepts, ...usual.versions];
  return { tool: "rust", asked, source: folder.pathOf(MANIFEST), accepts, versions };
}

/** Its tests cannot be linked without the interpreter, and the Python project's own cover it. */
function isPythonExtension(folder: Folder): boolean {
  return folder
    .upward()
    .some(
      (each) =>
        /maturin|setuptools[-_]rust/.test(each.text("pyproject.toml") ?? "") &&
        textAt(each.toml("pyproject.toml"), "tool", "maturin", "bindings") !== "bin",
    );
}

export const cargo: Ecosystem = {
  name: "cargo",
  language: "rust",
  recognises: (folder) => folder.has(MANIFEST),
  plan: (folder) => {
    const test = `cargo test${folder.toml(MANIFEST).workspace ? " --workspace" : ""}`;
    return {
      install: [{ command: "cargo fetch", need: "optional" }],
      ...(!isPythonExtension(folder) && { test, prepare: [{ command: `${test} --no-run`, need: "cache" }] }),
      toolchains: [rustVersion(folder)],
      outputFolders: ["target"],
    };
  },
};
