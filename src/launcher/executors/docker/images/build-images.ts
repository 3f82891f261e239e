import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { allServices } from "../../../../config/sandbox-services.js";
import type { Config } from "../../../../config/schema.js";
import { AgentboxError } from "../../../../contract/errors.js";
import { errorMessage } from "../../../../util/errors.js";
import { ImageClient, type LineListener } from "../engine/image-client.js";
import { ImageUsageMarks } from "../engine/image-usage-marks.js";
import { requiredImageRecipes } from "./built-in-images.js";
import { customImagePushTag, customImageRecipe, pinnedCustomImageRecipe, serviceImageRecipe } from "./custom-images.js";
import type { ImageRecipe } from "./image-recipe.js";

interface BuiltImage {
  name: string;
  tag: string;
  /** False for an image that was there already. */
  built: boolean;
  /** Set for an image that has just come from `image_registry`. */
  pulled?: true;
  /** The tag under which `images push` pushes it, if agentbox makes it. */
  pushTag?: string;
}

/** Makes the image, after its parents, unless it exists. Says whether it had to. */
export async function ensureImage(
  recipe: ImageRecipe,
  client: ImageClient,
  onProgress: LineListener,
  marks?: ImageUsageMarks,
): Promise<boolean> {
  if (await client.has(recipe.tag)) return false;
  for (const parent of recipe.parents) await ensureImage(parent, client, onProgress, marks);
  const onLine = (line: string): void => onProgress(`${recipe.name}: ${line}`);
  onLine(`${recipe.isPulled ? "pulling" : "building"} ${recipe.tag}`);
  const scratchDir = await mkdtemp(join(tmpdir(), "agentbox-image-"));
  try {
    await recipe.make({ client, scratchDir, onLine });
    if (!(await client.has(recipe.tag))) throw new Error("the engine stopped before the image was complete");
    await marks?.add("built", recipe.tag);
    return true;
  } catch (cause) {
    if (cause instanceof AgentboxError) throw cause;
    const sentence = `The ${recipe.name} image could not be built: ${errorMessage(cause)}`;
    throw new AgentboxError("agent_unavailable", sentence, { cause });
  } finally {
    await rm(scratchDir, { recursive: true, force: true });
  }
}

/** Says whether it had to pull. `what` names the image in an error. */
async function pullIfMissing(tag: string, what: string, client: ImageClient, onLine: LineListener): Promise<boolean> {
  if (await client.has(tag)) return false;
  await client.pull(tag, onLine).catch((cause: unknown) => {
    if (cause instanceof AgentboxError) throw cause;
    throw new AgentboxError("agent_unavailable", `${what} could not be pulled: ${errorMessage(cause)}`, { cause });
  });
  return true;
}

/** The id of an operator's base image, which is pulled if the engine lacks it. */
async function ensureBase(name: string, base: string, client: ImageClient, onProgress: LineListener): Promise<string> {
  const what = `The base ${base} of the image ${name}`;
  const refusal = (problem: string): AgentboxError => new AgentboxError("agent_unavailable", `${what} ${problem}`);
  await pullIfMissing(base, what, client, (line) => onProgress(`${name}: ${line}`));
  const image = await client.inspect(base);
  if (!image) throw refusal("is not on this Docker engine; pull or build it first.");
  // A later layer cannot undeclare one, and the engine would give each sandbox a writable folder that nothing watches.
  if (image.volumes.length > 0) throw refusal(`declares a VOLUME (${image.volumes.join(", ")}); choose one without.`);
  return image.id;
}

/** Builds or pulls whichever of our images and the config's is missing. With no config, agents are at their tested versions. */
export async function buildImages(config: Config | undefined, onProgress: LineListener): Promise<BuiltImage[]> {
  const client = new ImageClient();
  const marks = config && new ImageUsageMarks(config.data_dir);
  const images: BuiltImage[] = [];
  const build = async (recipe: ImageRecipe, pushTag = recipe.tag): Promise<void> => {
    const { name, tag, isPulled } = recipe;
    if (config?.image_registry && !isPulled) onProgress(`${name}: image_digests lacks it, so this host builds its own`);
    await marks?.add("used", tag);
    const built = await ensureImage(recipe, client, onProgress, marks);
    images.push({ name, tag, built, pushTag, ...(built && isPulled && { pulled: true }) });
  };
  const recipes = requiredImageRecipes(config);
  for (const recipe of Object.values(recipes)) await build(recipe);
  if (!config) return images;
  for (const [name, image] of Object.entries(config.images)) {
    const recipe =
      pinnedCustomImageRecipe(config, name, image) ??
      customImageRecipe(name, image, await ensureBase(name, image.base ?? recipes.sandbox.tag, client, onProgress));
    await build(recipe, customImagePushTag(config, image));
  }
  for (const service of allServices(config)) {
    const [name, tag] = [`service ${service.name}`, service.image];
    if (!tag) {
      await build(serviceImageRecipe(config, service));
      continue;
    }
    const onLine = (line: string): void => onProgress(`${name}: ${line}`);
    images.push({ name, tag, built: await pullIfMissing(tag, `The image ${tag} of the ${name}`, client, onLine) });
  }
  return images;
}
