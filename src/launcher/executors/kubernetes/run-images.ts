import type { ServiceDefinition } from "../../../config/sandbox-services.js";
import type { Config } from "../../../config/schema.js";
import { AgentboxError } from "../../../contract/errors.js";
import type { RunSpec } from "../../executor-interfaces.js";
import { agentVersion, isPackagedAgent } from "../docker/images/agent-packages.js";
import { type BuiltInImageName, requiredImageTags } from "../docker/images/built-in-images.js";
import {
  pinnedCustomImageRecipe,
  requireCustomImageConfig,
  serviceImageRecipe,
} from "../docker/images/custom-images.js";

export interface SandboxImage {
  image: string;
  /** The variables that the config gives an entry of `images`. Only such an image passes on its own. */
  configuredEnv?: Record<string, string> | undefined;
  /** The image to copy init and the agents from, if this one lacks them. */
  toolsFrom?: string | undefined;
}

/** The names under which nodes pull a run's images. `agentbox images push` has put them in the registry. */
export class RunImages {
  readonly builtIn: Record<BuiltInImageName, string>;
  readonly #config: Config;

  constructor(config: Config) {
    this.#config = config;
    this.builtIn = requiredImageTags(config);
  }

  forProject(name: string | undefined): SandboxImage {
    if (name === undefined) return { image: this.builtIn.sandbox };
    const entry = requireCustomImageConfig(this.#config, name);
    const image = pinnedCustomImageRecipe(this.#config, name, entry)?.tag;
    if (image) return { image, configuredEnv: entry.env, toolsFrom: entry.base && this.builtIn.sandbox };
    const sentence = `image_digests has no digest for the image ${name}; run \`agentbox images push\` with this config, and add what it prints.`;
    throw new AgentboxError("agent_unavailable", sentence);
  }

  forRun(spec: RunSpec): SandboxImage {
    const image = spec.kind === "agent" && this.#config.agents[spec.agent]?.image;
    if (!image) return this.forProject(spec.image);
    return { image, toolsFrom: this.builtIn[isPackagedAgent(this.#config, spec.agent) ? "sandbox" : "helper"] };
  }

  forService(service: ServiceDefinition): string {
    return service.image ?? serviceImageRecipe(this.#config, service).tag;
  }

  agentVersion(agent: string): string | undefined {
    const config = this.#config;
    if (agent === "antigravity") {
      throw new AgentboxError("agent_unavailable", "Antigravity is a file on a host, so it cannot run on Kubernetes.");
    }
    return isPackagedAgent(config, agent) ? agentVersion(config, agent) : config.agents[agent]?.version;
  }
}
