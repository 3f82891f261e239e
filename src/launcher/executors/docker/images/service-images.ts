import type { ServiceDefinition } from "../../../../config/services.js";
import { AgentboxError } from "../../../../contract/errors.js";
import type { ImageClient } from "../engine/image-client.js";
import { baseImageRecipe } from "./built-in-images.js";
import { customImageRecipe } from "./custom-images.js";
import type { ImageRecipe } from "./image-recipe.js";

export interface ServiceImage {
  tag: string;
  /** As `NAME=value`. */
  env: string[];
  /** The folders that it declares as volumes. */
  volumes: string[];
}

/** For a service that names no image: Debian's packages on our base, which takes no image registry. */
export function serviceImageRecipe({ name, packages, run }: ServiceDefinition): ImageRecipe {
  const base = baseImageRecipe();
  return { ...customImageRecipe(`service ${name}`, { packages, run, env: {} }, base.tag), parents: [base] };
}

export async function findServiceImage(service: ServiceDefinition, client: ImageClient): Promise<ServiceImage> {
  const tag = service.image ?? serviceImageRecipe(service).tag;
  const image = await client.inspect(tag);
  if (image) return { tag, env: image.env, volumes: image.volumes };
  const sentence = `The image of the service ${service.name} is not on this Docker engine; run \`agentbox images build\`.`;
  throw new AgentboxError("spawn", sentence);
}
