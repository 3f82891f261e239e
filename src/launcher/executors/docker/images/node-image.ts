import { readSetupCaBundle } from "../../../../config/pem-file.js";
import type { Config } from "../../../../config/schema.js";
import { AgentboxError } from "../../../../contract/errors.js";
import { IMAGE_TOOL_VERSIONS } from "../../../../ecosystems/tool-versions.js";
import { readCaCertificatesFromEnv } from "../../../../service/ca-certificates.js";
import { errorMessage } from "../../../../util/errors.js";
import { readShippedFiles, SETUP_SCRIPTS } from "../../../shipped-files.js";
import { proxyBuildArgs } from "./debian-image.js";
import { contentHashTag, type ImageRecipe, writeBuildContext } from "./image-recipe.js";

const MIRROR_VARIABLES = ["PIP_INDEX_URL", "CONDA_CHANNEL_ALIAS"];

const ADVICE =
  "Node.js comes from conda-forge, through a client that pip fetches. If this host needs mirrors, set PIP_INDEX_URL and CONDA_CHANNEL_ALIAS.";

/** The build's own variables win, since set-up's may name a private registry whose login only the gateway has. */
function mirrorBuildArgs(config: Config | undefined): Record<string, string> {
  const values = MIRROR_VARIABLES.map((name) => [name, process.env[name] || config?.setup.env[name]]);
  return Object.fromEntries(values.filter(([, value]) => value));
}

function extraAuthorities(config: Config | undefined): string {
  const file = config?.setup.ca_bundle;
  return [...readCaCertificatesFromEnv(), file ? readSetupCaBundle(file) : ""].join("\n");
}

/** A maintained Node.js, which Debian lacks. The config says only how to reach it, so it is no part of the tag. */
export function nodeImageRecipe(debian: ImageRecipe, config: Config | undefined): ImageRecipe {
  const files = { ...readShippedFiles("node"), "install-toolchain.py": SETUP_SCRIPTS["install-toolchain.py"] ?? "" };
  const inputs = { PARENT: debian.tag, VERSION: IMAGE_TOOL_VERSIONS.node ?? "" };
  const tag = contentHashTag("node", [files, inputs]);
  return {
    name: "node",
    tag,
    parents: [debian],
    make: async ({ client, scratchDir, onLine }): Promise<void> => {
      const contextDir = writeBuildContext(scratchDir, { ...files, "extra-cas.pem": extraAuthorities(config) });
      const args = { ...proxyBuildArgs(), ...mirrorBuildArgs(config), ...inputs };
      await client.build({ tag, contextDir, args, network: "host" }, onLine).catch((cause: unknown) => {
        throw cause instanceof AgentboxError ? cause : new Error(`${errorMessage(cause)}\n${ADVICE}`, { cause });
      });
    },
  };
}
