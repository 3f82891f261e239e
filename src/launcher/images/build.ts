import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Config } from "../../contract/config/schema.js";
import { AgentboxError, messageOf } from "../../contract/errors.js";
import { ImageStore, type OnLine } from "../docker/image-store.js";
import { imageRecipes } from "./catalogue.js";
import type { Recipe } from "./recipe.js";

export { imageTags } from "./catalogue.js";

export interface BuiltImage {
  name: string;
  tag: string;
  /** False for an image that was there already. */
  built: boolean;
}

/** Makes the image, after its parents, unless it exists. Says whether it had to. */
export async function ensureImage(recipe: Recipe, store: ImageStore, onProgress: OnLine): Promise<boolean> {
  if (await store.has(recipe.tag)) return false;
  for (const parent of recipe.parents) await ensureImage(parent, store, onProgress);
  const onLine = (line: string): void => onProgress(`${recipe.name}: ${line}`);
  onLine(`building ${recipe.tag}`);
  const scratchDir = await mkdtemp(join(tmpdir(), "agentbox-image-"));
  try {
    await recipe.make({ store, scratchDir, onLine });
    if (!(await store.has(recipe.tag))) throw new Error("the engine stopped before the image was complete");
    return true;
  } catch (cause) {
    if (cause instanceof AgentboxError) throw cause;
    const sentence = `The ${recipe.name} image could not be built: ${messageOf(cause)}`;
    throw new AgentboxError("agent_unavailable", sentence, { cause });
  } finally {
    await rm(scratchDir, { recursive: true, force: true });
  }
}

/** Builds whichever of the sandbox and helper images is missing. With no config, agents are at their tested versions. */
export async function buildImages(config: Config | undefined, onProgress: OnLine): Promise<BuiltImage[]> {
  const store = new ImageStore();
  const images: BuiltImage[] = [];
  for (const recipe of Object.values(imageRecipes(config))) {
    images.push({ name: recipe.name, tag: recipe.tag, built: await ensureImage(recipe, store, onProgress) });
  }
  return images;
}
