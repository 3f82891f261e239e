import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { PACKAGE_ROOT } from "../../../../util/version.js";
import type { ImageClient, LineListener } from "../engine/image-client.js";

export interface ImageBuildTools {
  client: ImageClient;
  /** Empty, and removed afterwards. */
  scratchDir: string;
  onLine: LineListener;
}

/** One image, and how to make it once its parents exist. */
export interface ImageRecipe {
  name: string;
  /** A hash of all that goes into the image, so that an image which exists is up to date. */
  tag: string;
  parents: ImageRecipe[];
  make(tools: ImageBuildTools): Promise<void>;
}

/** Text files by relative path. */
export type FileContents = Record<string, string>;

export function contentHashTag(name: string, inputs: unknown): string {
  return `agentbox-${name}:${createHash("sha256").update(JSON.stringify(inputs)).digest("hex").slice(0, 16)}`;
}

/** The files under a folder, in a stable order; none if it is missing. */
export function readFiles(dir: string, wanted: (path: string) => boolean = () => true): FileContents {
  const paths = existsSync(dir) ? readdirSync(dir, { recursive: true, encoding: "utf8" }).sort() : [];
  const files = paths.filter((path) => wanted(path) && statSync(join(dir, path)).isFile());
  return Object.fromEntries(files.map((path) => [path, readFileSync(join(dir, path), "utf8")]));
}

/** The build context that ships in `images/<name>`. */
export function readShippedFiles(name: string): FileContents {
  return readFiles(join(PACKAGE_ROOT, "images", name));
}

export function writeFiles(dir: string, files: FileContents): string {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
  return dir;
}

/** FileContents too large to hash: `id` stands for them in the tag, and `fetch` adds them to the context. */
export interface ImageDownload {
  id: unknown;
  fetch(contextDir: string, tools: ImageBuildTools): Promise<void>;
}

/** An image built from a Dockerfile among `files`, with no network. Each parent's tag is a build argument. */
export function defineImage(
  name: string,
  files: FileContents,
  parents: Record<string, ImageRecipe>,
  download?: ImageDownload,
): ImageRecipe {
  const args = Object.fromEntries(Object.entries(parents).map(([argument, parent]) => [argument, parent.tag]));
  const tag = contentHashTag(name, [files, args, download?.id]);
  return {
    name,
    tag,
    parents: Object.values(parents),
    make: async (tools): Promise<void> => {
      const contextDir = writeFiles(join(tools.scratchDir, "context"), files);
      await download?.fetch(contextDir, tools);
      await tools.client.build({ tag, contextDir, args }, tools.onLine);
    },
  };
}
