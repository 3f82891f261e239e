import { mkdirSync, readdirSync, renameSync } from "node:fs";
import { join } from "node:path";
import type { BuiltInAgent } from "../../contract/config/load.js";
import type { Config } from "../../contract/config/schema.js";
import { runProgram } from "./host-program.js";
import type { Download } from "./recipe.js";

interface AgentPackage {
  /** The version that agentbox is tested with. */
  version: string;
  /** The maker's npm package for this processor, as `npm pack` takes it. */
  spec(version: string, arch: string): string;
  /** Moves what the agent needs from the unpacked package into its folder under the sandbox's tools. */
  install(packageDir: string, toolDir: string): Promise<void> | void;
}

export const AGENT_PACKAGES: Record<BuiltInAgent, AgentPackage> = {
  claude: {
    version: "2.1.358",
    spec: (version, arch) => `@anthropic-ai/claude-code-linux-${arch}@${version}`,
    install: (packageDir, toolDir) => renameSync(join(packageDir, "claude"), join(toolDir, "claude")),
  },
};

export function agentVersion(config: Config | undefined, name: BuiltInAgent): string {
  return config?.agents[name]?.version ?? AGENT_PACKAGES[name].version;
}

/** Fetches with the user's own npm, which knows their registry and proxy, and checks the package's integrity. */
export function agentDownload(config: Config | undefined, name: BuiltInAgent): Download {
  const spec = AGENT_PACKAGES[name].spec(agentVersion(config, name), process.arch);
  return {
    id: spec,
    fetch: async (contextDir, { scratchDir, onLine }): Promise<void> => {
      onLine(`fetching ${spec}`);
      await runProgram("npm", ["pack", spec, "--ignore-scripts", "--loglevel=error", "--pack-destination", scratchDir]);
      const tarball = readdirSync(scratchDir).find((file) => file.endsWith(".tgz"));
      if (!tarball) throw new Error(`npm gave no package for ${spec}`);
      await runProgram("tar", ["-xzf", join(scratchDir, tarball), "--no-same-owner", "-C", scratchDir]);
      const toolDir = join(contextDir, "tools", name);
      mkdirSync(toolDir, { recursive: true });
      await AGENT_PACKAGES[name].install(join(scratchDir, "package"), toolDir);
    },
  };
}
