import type { LlamaCppModel } from "../../config/models.js";
import { isCount, type JsonObject, objectOrEmpty, parseObject } from "../../util/json.js";
import type { HttpPools } from "./http-pools.js";
import { connectToContainer } from "./model-server-container.js";
import type { Upstream } from "./upstream-interface.js";

/** A llama-server container, reached over the socket that the launcher gave it. */
export function createLlamaCppUpstream(
  name: string,
  model: LlamaCppModel,
  socketPath: string,
  pools: HttpPools,
): Upstream {
  const { get, upstream } = connectToContainer(name, model, socketPath, pools);
  const readProperties = async (): Promise<JsonObject> => parseObject((await get("/props"))?.text ?? "") ?? {};
  let vision = model.vision;
  return {
    ...upstream,
    get vision(): boolean | undefined {
      return vision;
    },
    check: async (): Promise<void> => {
      await upstream.check();
      if (vision !== undefined) return;
      // Without a projector it answers an image with status 500, and the agent would send that image with every request.
      const stated = objectOrEmpty((await readProperties()).modalities).vision;
      if (typeof stated === "boolean") vision = stated;
    },
    readWindow: async (): Promise<number | undefined> => {
      const { n_ctx } = objectOrEmpty((await readProperties()).default_generation_settings);
      return isCount(n_ctx) && n_ctx > 0 ? n_ctx : undefined;
    },
  };
}
