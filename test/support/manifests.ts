import { isManifest } from "../../src/ecosystems/manifest-names.js";

/** What the helper would say of a commit with these files. An object stands for its JSON. */
export function manifestsOf(given, commit = "a") {
  const files = Object.entries(given).map(([path, value]) => [
    path,
    typeof value === "string" ? value : JSON.stringify(value),
  ]);
  return {
    commit,
    paths: files.map(([path]) => path),
    texts: Object.fromEntries(files.map(([path, text]) => [path, { text }])),
    digest: JSON.stringify(files.filter(([path]) => isManifest(path))),
    mentioned: Object.fromEntries(files),
  };
}
