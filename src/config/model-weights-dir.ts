/** A model's folder in a Hugging Face cache, or a snapshot in it. */
const IN_HUB_CACHE = /^(.+)\/models--[^/]+(\/snapshots\/.+)?$/;

/** The folder that holds all of a `model_dir`'s files. In a Hugging Face cache they are links to other parts of it. */
export function weightsRoot(modelDir: string): string {
  return IN_HUB_CACHE.exec(modelDir)?.[1] ?? modelDir;
}
