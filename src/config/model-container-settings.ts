import type { ContainerModel } from "./models.js";

/**
 * What a model's container is made from, apart from its GPUs. A change to anything else, such as a budget or a timeout,
 * costs no reload. Running containers carry a digest of this list, so a new order would replace them at an upgrade.
 */
export function modelContainerSettings(name: string, model: ContainerModel): unknown[] {
  const { image, entrypoint, args, env, context_window, gpu_driver, memory, network } = model;
  if (model.backend === "llama_cpp") {
    const own = [model.model_file, model.hub_model, model.max_agents];
    return [image, entrypoint, args, env, context_window, gpu_driver, memory, network, ...own];
  }
  const { served_name = name, shm_size, model_dir, swap } = model;
  const later = model_dir || swap === "sleep" ? [model_dir, swap] : [];
  return [image, entrypoint, args, env, served_name, context_window, gpu_driver, shm_size, memory, network, ...later];
}
