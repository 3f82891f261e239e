import type { V1Pod } from "@kubernetes/client-node";
import { containerStatusesOf, quoteClusterMessage } from "./pod-status.js";

const FAILED = "ErrImagePull";
const BACKING_OFF = "ImagePullBackOff";
const HOPELESS = ["InvalidImageName", "ErrImageNeverPull"];
/** The status shows the last failure for as long as the next try takes, even if that goes well. */
const LONGEST_PULL_MS = 10 * 60_000;

export interface ImagePullFailureHistory {
  image: string;
  since: number;
  hasBackedOff: boolean;
  hasFailedAgain: boolean;
}

/**
 * A kubelet also fails a pull for its own rate limit or a busy registry. So a failure is final only once a try after its
 * back-off has failed too. Gives nothing while no pull has failed.
 */
export function findImagePullFailure(
  pod: V1Pod,
  earlier: ImagePullFailureHistory | undefined,
  now: number,
): { message: string; isFinal: boolean; history: ImagePullFailureHistory } | undefined {
  const failed = containerStatusesOf(pod).find(({ state }) =>
    [FAILED, BACKING_OFF, ...HOPELESS].includes(state?.waiting?.reason ?? ""),
  );
  if (!failed) return undefined;
  const { image } = failed;
  const { reason = "", message } = failed.state?.waiting ?? {};
  const before = earlier?.image === image ? earlier : { since: now, hasBackedOff: false, hasFailedAgain: false };
  const { since, hasBackedOff } = before;
  const hasFailedAgain = before.hasFailedAgain || (reason === FAILED && hasBackedOff);
  return {
    message: `The node cannot pull the image ${image}${quoteClusterMessage(message)}; check image_registry, image_digests and kubernetes.image_pull_secrets.`,
    isFinal: HOPELESS.includes(reason) || hasFailedAgain || now - since >= LONGEST_PULL_MS,
    history: { image, since, hasBackedOff: hasBackedOff || reason === BACKING_OFF, hasFailedAgain },
  };
}
