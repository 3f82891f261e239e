import type { VllmModel } from "../../../../config/models.js";
import { MODEL_MOUNT_PATH, modelDirMounts } from "./model-dir.js";
import type { ServerLaunchSpec } from "./server-launch-spec.js";

/** A switch to add, unless `args` already turn it on or off. vLLM takes `_` for `-`, and the last mention counts. */
function unlessGiven(args: string[], name: string): string[] {
  const given = args.map((argument) => argument.replaceAll("_", "-").replace(/^--no-/, "--"));
  return given.includes(name) ? [] : [name];
}

/** Reads the `model_dir`, if there is one, and throws if it is unusable. */
export function vllmLaunchSpec(name: string, model: VllmModel, socket: string): ServerLaunchSpec {
  const sleeps = model.swap === "sleep";
  return {
    args: [
      ...(model.model_dir ? [MODEL_MOUNT_PATH] : []),
      ...model.args,
      ...unlessGiven(model.args, "--enable-prompt-tokens-details"),
      ...(sleeps ? unlessGiven(model.args, "--enable-sleep-mode") : []),
      ...["--uds", socket],
      ...["--served-model-name", model.served_name ?? name],
      ...(model.context_window ? ["--max-model-len", String(model.context_window)] : []),
    ],
    env: {
      // PyTorch asks for the user's name, and the image has no entry for this uid.
      USER: "vllm",
      VLLM_NO_USAGE_STATS: "1",
      // The routes for sleep are among the development routes. The gateway passes none of them on for an agent.
      ...(sleeps && { VLLM_SERVER_DEV_MODE: "1" }),
    },
    readOnlyPaths: model.model_dir ? modelDirMounts(model.model_dir) : {},
    downloads: true,
    shmBytes: model.shm_size,
  };
}
