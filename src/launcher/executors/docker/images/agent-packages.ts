import { createReadStream, createWriteStream, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createBrotliDecompress } from "node:zlib";
import type { Config } from "../../../../config/schema.js";
import { MIB } from "../../../../util/units.js";
import { fetchNpmPackage } from "./fetch-npm-package.js";
import type { BuildDownload } from "./image-recipe.js";

interface AgentPackage {
  /** The version that agentbox is tested with. */
  version: string;
  /** The maker's npm package for this processor, as `npm pack` takes it. */
  spec(version: string, arch: string): string;
  /** Moves what the agent needs from the unpacked package into its folder under the sandbox's tools. */
  install(packageDir: string, toolDir: string): Promise<void> | void;
}

/** The agents that the sandbox image holds, from the lowest layer up. */
export const PACKAGED_AGENTS = ["claude", "codex", "grok"] as const;
type PackagedAgent = (typeof PACKAGED_AGENTS)[number];

export function isPackagedAgent(name: string): name is PackagedAgent {
  return (PACKAGED_AGENTS as readonly string[]).includes(name);
}

/** Codex finds its helper programs beside itself, and runs no tool without them. Only the voice support can go. */
function installCodex(packageDir: string, toolDir: string): void {
  const [target = ""] = readdirSync(join(packageDir, "vendor"));
  renameSync(join(packageDir, "vendor", target), toolDir);
  rmSync(join(toolDir, "codex-resources", "voice"), { recursive: true, force: true });
}

function installGrok(packageDir: string, toolDir: string): Promise<void> {
  return pipeline(
    createReadStream(join(packageDir, "bin", "grok.br")),
    createBrotliDecompress({ chunkSize: MIB }),
    createWriteStream(join(toolDir, "grok"), { mode: 0o755 }),
  );
}

const AGENT_PACKAGES: Record<PackagedAgent, AgentPackage> = {
  claude: {
    version: "2.1.358",
    spec: (version, arch) => `@anthropic-ai/claude-code-linux-${arch}@${version}`,
    install: (packageDir, toolDir) => renameSync(join(packageDir, "claude"), join(toolDir, "claude")),
  },
  codex: {
    version: "0.177.3",
    spec: (version, arch) => `@openai/codex@${version}-linux-${arch}`,
    install: installCodex,
  },
  grok: {
    version: "1.0.41",
    spec: (version, arch) => `@xai-official/grok-linux-${arch}@${version}`,
    install: installGrok,
  },
};

export function agentVersion(config: Config | undefined, name: PackagedAgent): string {
  return config?.agents[name]?.version ?? AGENT_PACKAGES[name].version;
}

export function agentPackageDownload(config: Config | undefined, name: PackagedAgent): BuildDownload {
  const spec = AGENT_PACKAGES[name].spec(agentVersion(config, name), process.arch);
  return {
    id: spec,
    fetch: async (contextDir, tools): Promise<void> => {
      const packageDir = await fetchNpmPackage(spec, tools);
      const toolDir = join(contextDir, "tools", name);
      mkdirSync(toolDir, { recursive: true });
      await AGENT_PACKAGES[name].install(packageDir, toolDir);
    },
  };
}
