import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Config } from "../../config/schema.js";
import { allServices } from "../../config/services.js";
import { AgentboxError } from "../../contract/errors.js";
import { messageOf } from "../../util/errors.js";
import { ImageMarks } from "../docker/image-marks.js";
import { ImageStore, type OnLine } from "../docker/image-store.js";
import { imageRecipes } from "./catalogue.js";
import type { Recipe } from "./recipe.js";
import { serviceRecipe } from "./service-images.js";
import { toolchainRecipe } from "./toolchain.js";

export { imageTags } from "./catalogue.js";

export interface BuiltImage {
  name: string;
  tag: string;
  /** False for an image that was there already. */
  built: boolean;
}

/** Makes the image, after its parents, unless it exists. Says whether it had to. */
export async function ensureImage(
  recipe: Recipe,
  store: ImageStore,
  onProgress: OnLine,
  marks?: ImageMarks,
): Promise<boolean> {
  if (await store.has(recipe.tag)) return false;
  for (const parent of recipe.parents) await ensureImage(parent, store, onProgress, marks);
  const onLine = (line: string): void => onProgress(`${recipe.name}: ${line}`);
  onLine(`building ${recipe.tag}`);
  const scratchDir = await mkdtemp(join(tmpdir(), "agentbox-image-"));
  try {
    await recipe.make({ store, scratchDir, onLine });
    if (!(await store.has(recipe.tag))) throw new Error("the engine stopped before the image was complete");
    await marks?.add("built", recipe.tag);
    return true;
  } catch (cause) {
    if (cause instanceof AgentboxError) throw cause;
    const sentence = `The ${recipe.name} image could not be built: ${messageOf(cause)}`;
    throw new AgentboxError("agent_unavailable", sentence, { cause });
  } finally {
    await rm(scratchDir, { recursive: true, force: true });
  }
}

/** Says whether it had to pull. `what` names the image in an error. */
async function pullIfMissing(tag: string, what: string, store: ImageStore, onLine: OnLine): Promise<boolean> {
  if (await store.has(tag)) return false;
  await store.pull(tag, onLine).catch((cause: unknown) => {
    if (cause instanceof AgentboxError) throw cause;
    throw new AgentboxError("agent_unavailable", `${what} could not be pulled: ${messageOf(cause)}`, { cause });
  });
  return true;
}

/** The id of an operator's base image, which is pulled if the engine lacks it. */
async function baseId(name: string, base: string, store: ImageStore, onProgress: OnLine): Promise<string> {
  const what = `The base ${base} of the image ${name}`;
  const refusal = (problem: string): AgentboxError => new AgentboxError("agent_unavailable", `${what} ${problem}`);
  await pullIfMissing(base, what, store, (line) => onProgress(`${name}: ${line}`));
  const image = await store.inspect(base);
  if (!image) throw refusal("is not on this Docker engine; pull or build it first.");
  // A later layer cannot undeclare one, and the engine would give each sandbox a writable folder that nothing watches.
  if (image.volumes.length > 0) throw refusal(`declares a VOLUME (${image.volumes.join(", ")}); choose one without.`);
  return image.id;
}

/** Builds whichever of our images and the config's is missing. With no config, agents are at their tested versions. */
export async function buildImages(config: Config | undefined, onProgress: OnLine): Promise<BuiltImage[]> {
  const store = new ImageStore();
  const marks = config && new ImageMarks(config.data_dir);
  const images: BuiltImage[] = [];
  const build = async (recipe: Recipe): Promise<void> => {
    await marks?.add("used", recipe.tag);
    images.push({ name: recipe.name, tag: recipe.tag, built: await ensureImage(recipe, store, onProgress, marks) });
  };
  const recipes = imageRecipes(config);
  for (const recipe of Object.values(recipes)) await build(recipe);
  for (const [name, image] of Object.entries(config?.images ?? {})) {
    await build(toolchainRecipe(name, image, await baseId(name, image.base ?? recipes.sandbox.tag, store, onProgress)));
  }
  for (const service of config ? allServices(config) : []) {
    const [name, tag] = [`service ${service.name}`, service.image];
    if (!tag) {
      await build(serviceRecipe(service));
      continue;
    }
    const onLine = (line: string): void => onProgress(`${name}: ${line}`);
    images.push({ name, tag, built: await pullIfMissing(tag, `The image ${tag} of the ${name}`, store, onLine) });
  }
  return images;
}
