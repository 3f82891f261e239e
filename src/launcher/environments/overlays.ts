import { join } from "node:path";
import { SANDBOX } from "../../contract/sandbox.js";
import { ensureDir } from "../../shared/files.js";
import type { Mount } from "../docker/engine.js";
import type { SandboxEnvironment } from "../specs/sandbox.js";
import type { Shelf } from "./shelf.js";

/** One overlay for each of the run's dependency folders that its workspace has a mount point for. */
export function overlaysFor(shelf: Shelf, run: string, mountPoints: () => string[]): SandboxEnvironment | undefined {
  const key = shelf.holdOf(run)?.key;
  const folders = key && shelf.entry(key)?.folders;
  if (!folders) return undefined;
  const usable = new Set(mountPoints());
  const mounts = folders.flatMap((folder, n): Mount[] => {
    if (!usable.has(folder)) return [];
    const own = join(shelf.uppersDir(run), `${n}`);
    // The merged folder has the upper one's mode, and the sandbox's uid must be able to write it.
    const overlay = { upper: ensureDir(join(own, "upper"), 0o777), work: ensureDir(join(own, "work"), 0o700) };
    const source = join(shelf.layersDir(key), `${n}`);
    return [{ source, target: `${SANDBOX.workspace}/${folder}`, writable: true, overlay }];
  });
  const venvs = mounts.map(({ target }) => target).filter((target) => /^[\w./-]*\/\.?venv$/.test(target));
  const venv = venvs.sort((a, b) => a.length - b.length)[0];
  const env = {
    npm_config_manage_package_manager_versions: "false",
    YARN_NODE_LINKER: "node-modules",
    ...(venv && { VIRTUAL_ENV: venv, UV_NO_SYNC: "1", UV_PYTHON: venv }),
  };
  return { mounts, env, path: venv ? [`${venv}/bin`] : [] };
}
