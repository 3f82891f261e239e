import { createReadStream, createWriteStream, mkdirSync, readdirSync, renameSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { createBrotliDecompress } from "node:zlib";
import { isBuiltInAgentInConfig } from "../../../../config/load.js";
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
  /** Other packages that it needs. Each moves one path, or else all of itself, to a path in the agent's folder. */
  extras?(arch: string): { spec: string; from?: string; to: string }[];
}

/** The agents that the sandbox image holds, from the lowest layer up. */
export const PACKAGED_AGENTS = ["claude", "codex", "grok", "pi"] as const;
type PackagedAgent = (typeof PACKAGED_AGENTS)[number];

export function isPackagedAgent(config: Config, name: string): name is PackagedAgent {
  return (PACKAGED_AGENTS as readonly string[]).includes(name) && isBuiltInAgentInConfig(config, name);
}

function move(from: string, to: string): void {
  mkdirSync(dirname(to), { recursive: true });
  renameSync(from, to);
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

/** The bundle holds pi's dependencies. It reads its themes at the start, though it shows nothing. */
function installPi(packageDir: string, toolDir: string): void {
  for (const path of ["package.json", "dist/bundle", "dist/modes/interactive/theme"]) {
    move(join(packageDir, path), join(toolDir, path));
  }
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
  pi: {
    version: "1.11.0",
    spec: (version) => `@earendil-works/pi-coding-agent@${version}`,
    install: installPi,
    extras: (arch) => [
      // A project's image may have no Node that pi runs on. Its own binaries are made with Bun.
      { spec: `@oven/bun-linux-${arch === "arm64" ? "aarch64" : "x64-baseline"}@1.4.5`, from: "bin/bun", to: "bun" },
      // Without this, pi shows the model no images.
      { spec: "@silvia-odwyer/photon-node@0.3.4", to: "node_modules/@silvia-odwyer/photon-node" },
    ],
  },
};

export function agentVersion(config: Config | undefined, name: PackagedAgent): string {
  // The version of a `command` with this name says nothing about the package.
  const chosen = config && isBuiltInAgentInConfig(config, name) ? config.agents[name]?.version : undefined;
  return chosen ?? AGENT_PACKAGES[name].version;
}

export function agentPackageDownload(config: Config | undefined, name: PackagedAgent): BuildDownload {
  const spec = AGENT_PACKAGES[name].spec(agentVersion(config, name), process.arch);
  const extras = AGENT_PACKAGES[name].extras?.(process.arch) ?? [];
  return {
    id: [spec, ...extras.map((extra) => extra.spec)].join(" "),
    fetch: async (contextDir, tools): Promise<void> => {
      const packageDir = await fetchNpmPackage(spec, tools);
      const toolDir = join(contextDir, "tools", name);
      mkdirSync(toolDir, { recursive: true });
      await AGENT_PACKAGES[name].install(packageDir, toolDir);
      for (const { spec, from = "", to } of extras)
        move(join(await fetchNpmPackage(spec, tools), from), join(toolDir, to));
    },
  };
}
