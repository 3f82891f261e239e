import type { Config } from "../../../../config/schema.js";
import type { Mount } from "../engine/engine.js";
import { ImageClient } from "../engine/image-client.js";
import { findServiceImage } from "../images/service-images.js";
import type { SandboxPlan } from "../specs/sandbox-spec.js";
import { addServicesToPlan, resolveServices, type ServicesInput } from "../specs/service-spec.js";

const store = new ImageClient();

export interface ServicesRequest extends Pick<ServicesInput, "run" | "serves"> {
  names: string[];
  mountTools(): Promise<Mount>;
}

/** Adds the named services to a sandbox's plan, by the config as it is now. */
export async function addServices(config: Config, plan: SandboxPlan, request: ServicesRequest): Promise<SandboxPlan> {
  const { run, serves, names } = request;
  if (names.length === 0) return plan;
  const services = await Promise.all(
    resolveServices(config, names).map(async (service) => ({ service, image: await findServiceImage(service, store) })),
  );
  return addServicesToPlan(config, plan, { run, serves, services, tools: await request.mountTools() });
}
