import { createHash } from "node:crypto";
import { existsSync, mkdirSync, readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { PACKAGE_ROOT } from "../../util/version.js";
import type { ImageStore, OnLine } from "../docker/image-store.js";

export interface Workshop {
  store: ImageStore;
  /** Empty, and removed afterwards. */
  scratchDir: string;
  onLine: OnLine;
}

/** One image, and how to make it once its parents exist. */
export interface Recipe {
  name: string;
  /** A hash of all that goes into the image, so that an image which exists is up to date. */
  tag: string;
  parents: Recipe[];
  make(workshop: Workshop): Promise<void>;
}

/** Text files by relative path. */
export type Files = Record<string, string>;

export function contentTag(name: string, inputs: unknown): string {
  return `agentbox-${name}:${createHash("sha256").update(JSON.stringify(inputs)).digest("hex").slice(0, 16)}`;
}

/** The files under a folder, in a stable order; none if it is missing. */
export function readFiles(dir: string, wanted: (path: string) => boolean = () => true): Files {
  const paths = existsSync(dir) ? readdirSync(dir, { recursive: true, encoding: "utf8" }).sort() : [];
  const files = paths.filter((path) => wanted(path) && statSync(join(dir, path)).isFile());
  return Object.fromEntries(files.map((path) => [path, readFileSync(join(dir, path), "utf8")]));
}

/** The build context that ships in `images/<name>`. */
export function shippedFiles(name: string): Files {
  return readFiles(join(PACKAGE_ROOT, "images", name));
}

export function writeFiles(dir: string, files: Files): string {
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(dir, path)), { recursive: true });
    writeFileSync(join(dir, path), content);
  }
  return dir;
}

/** Files too large to hash: `id` stands for them in the tag, and `fetch` adds them to the context. */
export interface Download {
  id: unknown;
  fetch(contextDir: string, workshop: Workshop): Promise<void>;
}

/** An image built from a Dockerfile among `files`, with no network. Each parent's tag is a build argument. */
export function layer(name: string, files: Files, parents: Record<string, Recipe>, download?: Download): Recipe {
  const args = Object.fromEntries(Object.entries(parents).map(([argument, parent]) => [argument, parent.tag]));
  const tag = contentTag(name, [files, args, download?.id]);
  return {
    name,
    tag,
    parents: Object.values(parents),
    make: async (workshop): Promise<void> => {
      const contextDir = writeFiles(join(workshop.scratchDir, "context"), files);
      await download?.fetch(contextDir, workshop);
      await workshop.store.build({ tag, contextDir, args }, workshop.onLine);
    },
  };
}
