import type { Config } from "../../../../config/schema.js";
import { allServices } from "../../../../config/services.js";
import { type Diagnostic, diagnosticFromError, okDiagnostic } from "../../../../contract/internal/diagnostics.js";
import { type EngineInfo, sharedLoopbackProblem } from "../engine/create-options.js";
import { ImageClient } from "../engine/image-client.js";
import { findServiceImage } from "../images/service-images.js";

/** A line for each service: whether this engine could start it beside a sandbox. */
export function diagnoseServices(config: Config, info: EngineInfo): Promise<Diagnostic[]> {
  const store = new ImageClient();
  const problem = sharedLoopbackProblem(info, config.sandbox.runtime);
  return Promise.all(
    allServices(config).map((service) => {
      const check = `service ${service.name}`;
      const refuse = (cause: unknown): Diagnostic =>
        diagnosticFromError(check, cause, `Correct services.${service.name}.`);
      if (problem) return refuse(problem);
      return findServiceImage(service, store).then(
        ({ tag }) => okDiagnostic(check, `The image ${tag} is here.`),
        refuse,
      );
    }),
  );
}
