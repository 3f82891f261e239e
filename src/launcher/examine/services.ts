import type { Config } from "../../config/schema.js";
import { allServices } from "../../config/services.js";
import { type Diagnostic, failedBy, ok } from "../../contract/internal/diagnostics.js";
import { type EngineInfo, loopbackProblem } from "../docker/create-options.js";
import { ImageStore } from "../docker/image-store.js";
import { findServiceImage } from "../images/service-images.js";

/** A line for each service: whether this engine could start it beside a sandbox. */
export function examineServices(config: Config, info: EngineInfo): Promise<Diagnostic[]> {
  const store = new ImageStore();
  const problem = loopbackProblem(info, config.sandbox.runtime);
  return Promise.all(
    allServices(config).map((service) => {
      const check = `service ${service.name}`;
      const refuse = (cause: unknown): Diagnostic => failedBy(check, cause, `Correct services.${service.name}.`);
      if (problem) return refuse(problem);
      return findServiceImage(service, store).then(({ tag }) => ok(check, `The image ${tag} is here.`), refuse);
    }),
  );
}
