// Vitest's global set-up: a cluster whose registry has this checkout's images.
import { requirePinnedImageName } from "../../../dist/launcher/executors/docker/images/pinned-images.js";
import { say } from "../../hosts/harness/cache.js";
import { findRunningCluster, startGuestCluster } from "./guest-cluster.js";
import { pushImages } from "./guest-values.js";

export function startClusterWithImages(): Promise<() => Promise<void>> {
  return startGuestCluster(async () => {
    const { images, config } = await pushImages();
    return [images.control, ...Object.keys(config.image_digests).map((tag) => requirePinnedImageName(config, tag))];
  });
}

export default async function setUp({ provide }) {
  const close = findRunningCluster() ? undefined : await startClusterWithImages();
  if (!close) say("using the cluster that is running");
  provide("images", await pushImages());
  return close;
}
