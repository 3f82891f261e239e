import type { Config } from "../../../../config/schema.js";
import { AgentboxError } from "../../../../contract/errors.js";

export type ImagePins = Pick<Config, "image_registry" | "image_digests">;

/** The name by digest of the image that was pushed under this tag. The registry's own tags are never read. */
export function pinnedImageName(pins: ImagePins, tag: string): string | undefined {
  const digest = pins.image_registry && pins.image_digests[tag];
  return digest ? `${pins.image_registry}/${tag.split(":")[0]}@${digest}` : undefined;
}

/** For the sandbox and helper images, which a host with a registry never builds. */
export function requirePinnedImageName(pins: ImagePins, tag: string): string {
  const pinned = pinnedImageName(pins, tag);
  if (pinned) return pinned;
  throw new AgentboxError(
    "invalid_config",
    `image_digests has no digest for ${tag}, and a tag alone could be moved. Run \`agentbox images push ${pins.image_registry}\` with this version of agentbox, these agent versions and this kind of processor, and add what it prints to the config.`,
  );
}
