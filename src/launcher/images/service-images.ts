import type { ServiceDefinition } from "../../config/services.js";
import { AgentboxError } from "../../contract/errors.js";
import type { ImageStore } from "../docker/image-store.js";
import { baseRecipe } from "./catalogue.js";
import type { Recipe } from "./recipe.js";
import { toolchainRecipe } from "./toolchain.js";

export interface ServiceImage {
  tag: string;
  /** As `NAME=value`. */
  env: string[];
  /** The folders that it declares as volumes. */
  volumes: string[];
}

/** For a service that names no image: Debian's packages on our base, which takes no image registry. */
export function serviceRecipe({ name, packages, run }: ServiceDefinition): Recipe {
  const base = baseRecipe();
  return { ...toolchainRecipe(`service ${name}`, { packages, run, env: {} }, base.tag), parents: [base] };
}

export async function findServiceImage(service: ServiceDefinition, store: ImageStore): Promise<ServiceImage> {
  const tag = service.image ?? serviceRecipe(service).tag;
  const image = await store.inspect(tag);
  if (image) return { tag, env: image.env, volumes: image.volumes };
  const sentence = `The image of the service ${service.name} is not on this Docker engine; run \`agentbox images build\`.`;
  throw new AgentboxError("spawn", sentence);
}
