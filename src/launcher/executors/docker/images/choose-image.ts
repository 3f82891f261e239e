import type { Config } from "../../../../config/schema.js";
import { AgentboxError } from "../../../../contract/errors.js";
import { type Mount, missingImageError } from "../engine/engine.js";
import { ImageClient } from "../engine/image-client.js";
import { customImageEnv, customImageRecipe } from "./custom-images.js";

/** An image, with the variables and mounts that a sandbox needs in it. */
export interface ChosenImage {
  tag: string;
  env: Record<string, string>;
  mounts: Mount[];
}

export interface ImageParts {
  config: Config;
  /** The default sandbox image's tag. */
  sandbox: string;
  /** The launcher's one `ToolsVolume`. */
  tools: { mount(image: string): Promise<Mount> };
}

const client = new ImageClient();

/** The image that `images` has under this name, or the default one for no name. The name may be a repository's. */
export async function chooseImage({ config, sandbox, tools }: ImageParts, name?: string): Promise<ChosenImage> {
  if (name === undefined) return { tag: sandbox, env: {}, mounts: [] };
  const image = Object.hasOwn(config.images, name) ? config.images[name] : undefined;
  if (!image) {
    const known = Object.keys(config.images).join(", ") || "none";
    const sentence = `The repository asks for an image that is not under images in the config, which has ${known}; add it there.`;
    throw new AgentboxError("invalid_request", sentence);
  }
  const base = await client.inspect(image.base ?? sandbox);
  const tag = base && customImageRecipe(name, image, base.id).tag;
  const built = tag && (await client.inspect(tag));
  if (!tag || !built) throw missingImageError(name);
  return { tag, env: customImageEnv(built.env, image.env), mounts: image.base ? [await tools.mount(sandbox)] : [] };
}
