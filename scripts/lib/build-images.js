// Builds the images with no config, which a fresh checkout does not have.
import { toAgentboxError } from "../../dist/contract/errors.js";
import { buildImages } from "../../dist/launcher/executors/docker/images/build-images.js";

try {
  await buildImages(undefined, (line) => console.error(`bootstrap: ${line}`));
} catch (thrown) {
  const error = toAgentboxError(thrown);
  console.error(`bootstrap: ${error.message}`);
  process.exitCode = error.exitCode;
}
