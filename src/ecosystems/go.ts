import { posix } from "node:path";
import type { Ecosystem } from "./ecosystem.js";
import type { RepoFolder } from "./repo-folder.js";
import {
  anyVersionRequest,
  findVersionPin,
  pinnedVersionRequest,
  readVersionFile,
  type VersionRequest,
} from "./tool-versions.js";

/** Before Go 1.21, the `go` line named the language's version and chose no toolchain. */
const FIRST_BINDING_MINOR = 21;

export function detectGoVersion(folder: RepoFolder): VersionRequest {
  const pin = findVersionPin(folder, "go", (each) => readVersionFile(each, ".go-version"));
  if (pin) return pinnedVersionRequest("go", pin);
  const file = folder.has("go.work") ? "go.work" : "go.mod";
  const text = folder.text(file) ?? "";
  const [, minor = "0", patch = "0"] =
    /^toolchain[ \t]+go1\.(\d{1,3})(?:\.(\d{1,3}))?/m.exec(text) ??
    /^go[ \t]+1\.(\d{1,3})(?:\.(\d{1,3}))?/m.exec(text) ??
    [];
  if (Number(minor) < FIRST_BINDING_MINOR) return anyVersionRequest("go");
  const least = `1.${Number(minor)}.${Number(patch)}`;
  // Both lines give a minimum, so the newest release of that series will do, or else any later one.
  const series = `>=${least},<1.${Number(minor) + 1}`;
  const versions = [series, `>=${least}`, ...anyVersionRequest("go").versions];
  return { tool: "go", asked: least, source: folder.pathOf(file), accepts: `>=${least}`, versions };
}

/** `./...` stops at another module, so each of a workspace's is named. */
function packagePatterns(folder: RepoFolder): string {
  const uses = (folder.text("go.work") ?? "").matchAll(
    /^[ \t]*(?:use[ \t]+)?"?(\.(?:\/[\w./-]{0,120})?)"?[ \t]*(?:\/\/.*)?$/gm,
  );
  const patterns = [...uses].slice(0, 100).map(([, path = ""]) => `./${posix.join(path, "...")}`);
  return patterns.join(" ") || "./...";
}

export const goEcosystem: Ecosystem = {
  name: "go",
  language: "go",
  recognises: (folder) => folder.has("go.mod", "go.work"),
  setup: (folder) => ({
    install: [{ command: "go mod download", need: "optional" }],
    // Compiles and vets every test, and runs none.
    prepare: [{ command: `go test -count=1 -exec=true ${packagePatterns(folder)}`, need: "cache" }],
    test: `go test ${packagePatterns(folder)}`,
    toolchains: [detectGoVersion(folder)],
  }),
};
