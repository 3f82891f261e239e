import type { ImageConfig } from "../../../../config/image-schema.js";
import type { ServiceDefinition } from "../../../../config/sandbox-services.js";
import type { Config } from "../../../../config/schema.js";
import { AgentboxError } from "../../../../contract/errors.js";
import { envNameProblem } from "../../../../contract/public/task-env.js";
import { type FileTextByPath, readShippedFiles } from "../../../shipped-files.js";
import { missingImageError } from "../../sandbox/container-spec.js";
import { SYSTEM_PATH } from "../../sandbox/init-process.js";
import type { ImageClient, InspectedImage } from "../engine/image-client.js";
import { baseImageRecipe, builtInImageRecipes, localBaseImageRecipe } from "./built-in-images.js";
import { proxyBuildArgs } from "./debian-image.js";
import { contentHashTag, type ImageRecipe, writeBuildContext } from "./image-recipe.js";
import { pinnedImageRecipe } from "./image-registry.js";
import { pinnedImageName } from "./pinned-images.js";

const BUILD_DIR = "/.agentbox/build";

/** Stock images point these at folders that are read-only in a sandbox. Unset, they default to the home folder. */
const CACHE_FOLDER = /^(GOPATH|GO(MOD)?CACHE|CARGO_HOME|GRADLE_USER_HOME|MAVEN_CONFIG|TMPDIR|XDG_\w+)$/;
const BUILD_ONLY = /^(HOSTNAME|USER|TERM|DEBIAN_FRONTEND)$|_proxy$/i;

function dockerfile({ packages, run, env }: ImageConfig): string {
  // The exec form, since a command may hold line breaks and the base may have a SHELL of its own.
  const sh = (...args: string[]): string => `RUN ${JSON.stringify(["/bin/sh", ...args])}`;
  return [
    ...["ARG PARENT", "FROM $PARENT", "USER 0:0", `COPY *.sh gitconfig ${BUILD_DIR}/`],
    ...(packages.length > 0 ? [sh(`${BUILD_DIR}/install.sh`, ...packages)] : []),
    ...Object.entries(env).map(([name, value]) => `ENV ${name}="${value.replace(/["\\]/g, "\\$&")}"`),
    ...run.map((command) => sh("-ec", command)),
    sh(`${BUILD_DIR}/finish.sh`),
  ].join("\n");
}

/** An entry of `images` on the base with this id, so that pulling a newer base gives a new tag. */
export function customImageRecipe(name: string, image: ImageConfig, baseId: string): ImageRecipe {
  const { gitconfig = "" } = readShippedFiles("base");
  const files: FileTextByPath = { ...readShippedFiles("toolchain"), gitconfig, Dockerfile: dockerfile(image) };
  const tag = contentHashTag("toolchain", [files, baseId]);
  return {
    name,
    tag,
    parents: [],
    make: ({ client, scratchDir, onLine }): Promise<void> => {
      const args = { ...proxyBuildArgs(), PARENT: baseId };
      return client.build({ tag, contextDir: writeBuildContext(scratchDir, files), args, network: "host" }, onLine);
    },
  };
}

/** The tag under which an entry of `images` is pushed. It names the base, so that a host which pulls needs no base. */
export function customImagePushTag(config: Config, image: ImageConfig): string {
  return customImageRecipe("", image, image.base ?? builtInImageRecipes(config).sandbox.tag).tag;
}

/** An entry of `images` as it is pulled, if the config has its digest. */
export function pinnedCustomImageRecipe(config: Config, name: string, image: ImageConfig): ImageRecipe | undefined {
  const pinned = config.image_registry && pinnedImageName(config, customImagePushTag(config, image));
  return pinned ? pinnedImageRecipe(name, pinned) : undefined;
}

/** An entry of `images` as this host gets it. There is none while the base to build it on is missing. */
export async function findCustomImageRecipe(
  config: Config,
  name: string,
  image: ImageConfig,
  defaultBase: string,
  client: ImageClient,
): Promise<ImageRecipe | undefined> {
  const pinned = pinnedCustomImageRecipe(config, name, image);
  if (pinned) return pinned;
  const base = await client.inspect(image.base ?? defaultBase);
  return base && customImageRecipe(name, image, base.id);
}

/** Which of a built image's variables reach a sandbox: its search paths, the config's, and what a caller could set. */
export function customImageEnv(imageEnv: string[], configured: ImageConfig["env"]): Record<string, string> {
  const all = imageEnv.map((entry) => entry.split(/=(.*)/s, 2) as [string, string?]);
  const passes = (name: string, value: string): boolean =>
    Object.hasOwn(configured, name) ||
    name === "PATH" ||
    name === "LD_LIBRARY_PATH" ||
    !(envNameProblem(name) || CACHE_FOLDER.test(name) || BUILD_ONLY.test(name) || /:\/\/[^/\s]*@/.test(value));
  const env = Object.fromEntries(all.flatMap(([name, value = ""]) => (passes(name, value) ? [[name, value]] : [])));
  const folders = `${env.PATH ?? ""}:${SYSTEM_PATH}`.split(":").filter((folder) => folder.startsWith("/"));
  return { ...env, PATH: [...new Set(folders)].join(":") };
}

/** The entry of this name under `images` in the config. The name is untrusted, since a repository gives it. */
export function requireCustomImageConfig({ images }: Config, name: string): ImageConfig {
  const image = Object.hasOwn(images, name) ? images[name] : undefined;
  if (!image) {
    const known = Object.keys(images).join(", ") || "none";
    const sentence = `The repository asks for an image that is not under images in the config, which has ${known}; add it there.`;
    throw new AgentboxError("invalid_request", sentence);
  }
  return image;
}

export async function findCustomImage(
  config: Config,
  name: string,
  defaultBase: string,
  client: ImageClient,
): Promise<{ tag: string; env: Record<string, string>; hasOwnBase: boolean }> {
  const image = requireCustomImageConfig(config, name);
  const tag = (await findCustomImageRecipe(config, name, image, defaultBase, client))?.tag;
  const built = tag && (await client.inspect(tag));
  if (!tag || !built) throw missingImageError(name);
  return { tag, env: customImageEnv(built.env, image.env), hasOwnBase: Boolean(image.base) };
}

/** For a service that names no image: Debian's packages on our base, unless the config has the digest of that image. */
export function serviceImageRecipe(config: Config, { name, packages, run }: ServiceDefinition): ImageRecipe {
  const buildOn = (base: ImageRecipe): ImageRecipe => ({
    ...customImageRecipe(`service ${name}`, { packages, run, env: {} }, base.tag),
    parents: [base],
  });
  const pinned = config.image_registry && pinnedImageName(config, buildOn(baseImageRecipe()).tag);
  return pinned ? pinnedImageRecipe(`service ${name}`, pinned) : buildOn(localBaseImageRecipe(config));
}

export async function findServiceImage(
  config: Config,
  service: ServiceDefinition,
  client: ImageClient,
): Promise<InspectedImage> {
  const tag = service.image ?? serviceImageRecipe(config, service).tag;
  const image = await client.inspect(tag);
  if (image) return image;
  const sentence = `The image of the service ${service.name} is not on this Docker engine; run \`agentbox images build\`.`;
  throw new AgentboxError("spawn", sentence);
}
