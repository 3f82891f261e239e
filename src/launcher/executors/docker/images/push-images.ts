import type { Config } from "../../../../config/schema.js";
import { ImageClient, type LineListener } from "../engine/image-client.js";
import { ImageUsageMarks } from "../engine/image-usage-marks.js";
import { buildImages } from "./build-images.js";
import { builtInImageRecipes } from "./built-in-images.js";
import { buildDaemonImage } from "./daemon-image.js";
import { pushImage } from "./image-registry.js";
import { type ImagePins, requirePinnedImageName } from "./pinned-images.js";

/** Builds what is missing, pushes every image that agentbox makes, and gives the config that pins them. */
export async function pushImages(
  config: Config | undefined,
  registry: string,
  onProgress: LineListener,
): Promise<ImagePins> {
  const client = new ImageClient();
  const marks = config && new ImageUsageMarks(config.data_dir);
  const image_digests: ImagePins["image_digests"] = {};
  const images = await buildImages(config && { ...config, image_registry: undefined }, onProgress);
  for (const { name, tag: image, pushTag: tag } of images) {
    if (!tag || image_digests[tag]) continue;
    await marks?.add("built", `${registry}/${tag}`);
    image_digests[tag] = await pushImage({ image, registry, tag }, client, (line) => onProgress(`${name}: ${line}`));
  }
  return { image_registry: registry, image_digests };
}

interface HelmValues {
  images: { control: string; helper: string };
  config: ImagePins;
}

/** Also pushes the image that runs agentbox itself, and gives the Helm chart's values that pin them all. */
export async function pushImagesForHelm(
  config: Config | undefined,
  registry: string,
  onProgress: LineListener,
): Promise<HelmValues> {
  const pins = await pushImages(config, registry, onProgress);
  const tag = await buildDaemonImage(config && { ...config, image_registry: undefined }, onProgress);
  if (config) await new ImageUsageMarks(config.data_dir).add("built", `${registry}/${tag}`);
  const onLine = (line: string): void => onProgress(`service: ${line}`);
  const digest = await pushImage({ image: tag, registry, tag }, new ImageClient(), onLine);
  const control = requirePinnedImageName({ image_registry: registry, image_digests: { [tag]: digest } }, tag);
  const helper = requirePinnedImageName(pins, builtInImageRecipes(config).helper.tag);
  return { images: { control, helper }, config: pins };
}
