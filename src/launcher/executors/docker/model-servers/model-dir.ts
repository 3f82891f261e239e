import { accessSync, constants, existsSync, readdirSync, realpathSync, statSync } from "node:fs";
import { join, relative } from "node:path";
import { weightsRoot } from "../../../../config/model-weights-dir.js";
import { cannotReadError, readFileUpToLimit } from "../../../../config/text-file.js";
import { AgentboxError } from "../../../../contract/errors.js";
import { objectOrEmpty, parseObject } from "../../../../util/json.js";
import { MIB } from "../../../../util/units.js";

/** Where vLLM sees a `model_dir`. */
export const MODEL_MOUNT_PATH = "/model";

const WEIGHTS = /^[^/]+\.(safetensors|bin|pt|gguf)$/;
const MAX_FILES = 2000;
const MAX_INDEX_BYTES = 64 * MIB;
const MAX_POINTER_BYTES = 1024;

function refuse(dir: string, problem: string): never {
  throw new AgentboxError("backend_unavailable", `The model_dir ${dir} ${problem}.`);
}

function reading<T>(path: string, read: (path: string) => T): T {
  try {
    return read(path);
  } catch (cause) {
    throw cannotReadError(path, "backend_unavailable", cause);
  }
}

/** A model's folder in a Hugging Face cache stands for the snapshot of its main branch, or for its only one. */
function findSnapshot(dir: string): string {
  const [snapshots, main] = [join(dir, "snapshots"), join(dir, "refs/main")];
  if (!existsSync(snapshots) || existsSync(join(dir, "config.json"))) return dir;
  const all = reading(snapshots, (path) => readdirSync(path));
  const wanted = existsSync(main)
    ? reading(main, (path) => readFileUpToLimit(path, MAX_POINTER_BYTES).toString().trim())
    : undefined;
  const found = all.length === 1 ? all[0] : all.find((name) => name === wanted);
  return found
    ? join(snapshots, found)
    : refuse(dir, `has ${all.length} snapshots, and none of the main branch; name one in ${snapshots}`);
}

/** A model's folder may have been copied out of its cache, so what lies beside it counts only if it is a cache's too. */
function mayBeMounted(real: string, modelDir: string): boolean {
  if (real.startsWith(join(modelDir, "/"))) return true;
  const root = weightsRoot(modelDir);
  return root !== modelDir && /^(models--[^/]+|blobs)\//.test(relative(root, real));
}

/** The real path of each file, by its path in `dir`. Hidden ones, such as `.git`, are left out. */
function listFiles(dir: string, modelDir: string): Map<string, string> {
  const files = new Map<string, string>();
  const folders = [""];
  for (const folder of folders) {
    for (const entry of reading(join(dir, folder), (path) => readdirSync(path, { withFileTypes: true }))) {
      if (entry.name.startsWith(".")) continue;
      if (files.size + folders.length > MAX_FILES)
        refuse(dir, `has over ${MAX_FILES} files; name the folder of one model`);
      const name = join(folder, entry.name);
      const path = join(dir, name);
      if (entry.isSymbolicLink() && !existsSync(path))
        refuse(dir, `has a link to a missing file, ${name}; download the model again`);
      const real = reading(path, (link) => realpathSync(link));
      // A downloaded model could otherwise have any file of the host mounted.
      if (!mayBeMounted(real, modelDir))
        refuse(dir, `has a link that leads out of the model's files, ${name}; put the file itself there`);
      if (entry.isDirectory()) folders.push(name);
      else if (statSync(real).isFile()) files.set(name, real);
    }
  }
  return files;
}

function assertWholeModel(dir: string, files: Map<string, string>): void {
  if (!files.has("config.json") && !files.has("params.json")) {
    refuse(
      dir,
      "has no config.json; name the folder of one model, which in a Hugging Face cache is hub/models--ORG--NAME",
    );
  }
  const weights = [...files].filter(([name]) => WEIGHTS.test(name));
  if (weights.length === 0) refuse(dir, "has no weights, such as model.safetensors; finish its download");
  for (const path of files.values()) reading(path, (file) => accessSync(file, constants.R_OK));
  // A repository may hold its weights in several formats, of which one is enough.
  const isPointer = (path: string): boolean =>
    statSync(path).size < MAX_POINTER_BYTES &&
    readFileUpToLimit(path, MAX_POINTER_BYTES).includes("version https://git-lfs");
  if (weights.every(([, path]) => isPointer(path)))
    refuse(dir, "has only Git LFS pointers for weights; run `git lfs pull` in it");
  const index = files.get("model.safetensors.index.json");
  if (!index || !weights.some(([name]) => /^model-.*\.safetensors$/.test(name))) return;
  const parts = Object.values(
    objectOrEmpty(parseObject(readFileUpToLimit(index, MAX_INDEX_BYTES).toString())?.weight_map),
  );
  const missing = new Set(parts.filter((part) => !files.has(String(part)))).size;
  if (missing > 0)
    refuse(dir, `lacks ${missing} of the files that model.safetensors.index.json lists; finish its download`);
}

/**
 * What to mount for a `model_dir`, by where the container sees it. Throws `backend_unavailable` with the cause unless it
 * holds a whole model. A folder with links is mounted file by file, so that the container sees nothing else of a cache.
 */
export function modelDirMounts(modelDir: string): Record<string, string> {
  const given = reading(modelDir, (path) => realpathSync(path));
  if (!statSync(given).isDirectory()) refuse(modelDir, "is a file; name the folder that has config.json");
  const dir = findSnapshot(given);
  const files = listFiles(dir, given);
  assertWholeModel(dir, files);
  if ([...files].every(([name, real]) => real === join(dir, name))) return { [MODEL_MOUNT_PATH]: dir };
  return Object.fromEntries([...files].map(([name, real]) => [join(MODEL_MOUNT_PATH, name), real]));
}
