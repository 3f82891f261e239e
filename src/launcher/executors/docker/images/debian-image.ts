import { join } from "node:path";
import { hasCode } from "../../../../contract/errors.js";
import { errorMessage } from "../../../../util/errors.js";
import { readShippedFiles } from "../../../shipped-files.js";
import { contentHashTag, type ImageBuildDeps, type ImageRecipe, writeBuildContext } from "./image-recipe.js";
import { runHostProgram } from "./run-host-program.js";

const SUITE = "trixie";
const STOCK_IMAGE = `debian:${SUITE}-slim`;

/** The Debian mirror that this host's apt uses, if it uses one. */
export async function findHostAptMirror(): Promise<string | undefined> {
  const query = ["indextargets", "--format", "$(REPO_URI)", "Origin: Debian", "Label: Debian"];
  const uris = await runHostProgram("apt-get", query).catch(() => "");
  return uris.split("\n").find((uri) => /^https?:\/\//.test(uri));
}

async function bootstrap(tag: string, packages: string[], tools: ImageBuildDeps): Promise<void> {
  const { client, scratchDir, onLine } = tools;
  const tarFile = join(scratchDir, "rootfs.tar");
  const mirror = await findHostAptMirror();
  const leftOut = ["doc", "info", "locale", "man"].map((dir) => `--dpkgopt=path-exclude=/usr/share/${dir}/*`);
  const options = ["--variant=apt", `--include=${packages.join(",")}`, "--dpkgopt=force-unsafe-io", ...leftOut];
  await runHostProgram("mmdebstrap", [...options, SUITE, tarFile, ...(mirror ? [mirror] : [])], (line) => {
    if (/^[IWE]: /.test(line)) onLine(line.slice(3));
  });
  onLine("importing the file system");
  await client.import(tag, tarFile);
}

/** The builder passes these to apt, and keeps them out of the image's history. */
export function proxyBuildArgs(): Record<string, string> {
  const names = ["http_proxy", "https_proxy", "no_proxy"];
  const values = names.map((name) => [name, process.env[name] ?? process.env[name.toUpperCase()]]);
  return Object.fromEntries(values.filter(([, value]) => value));
}

/** Debian with our packages: on the stock image if that can be pulled, and otherwise from a package mirror alone. */
export function debianImageRecipe(): ImageRecipe {
  const files = readShippedFiles("debian");
  const packages = files["packages.txt"]?.split(/\s+/).filter(Boolean) ?? [];
  const tag = contentHashTag("debian", [SUITE, files]);

  const make = async (tools: ImageBuildDeps): Promise<void> => {
    const { client, scratchDir, onLine } = tools;
    try {
      if (!(await client.has(STOCK_IMAGE))) await client.pull(STOCK_IMAGE, onLine);
    } catch (pullError) {
      if (hasCode(pullError, "engine_unavailable")) throw pullError;
      onLine(`${STOCK_IMAGE} cannot be pulled, so mmdebstrap makes it from Debian's packages (a few minutes, once)`);
      return bootstrap(tag, packages, tools).catch((cause: unknown) => {
        if (hasCode(cause, "engine_unavailable")) throw cause;
        const advice = "it needs an image registry, or else the packages mmdebstrap and debian-archive-keyring";
        throw new Error(`${advice}.\nPulling ${STOCK_IMAGE}: ${errorMessage(pullError)}\n${errorMessage(cause)}`, {
          cause,
        });
      });
    }
    const args = { ...proxyBuildArgs(), PARENT: STOCK_IMAGE, PACKAGES: packages.join(" ") };
    // The host's network, since an engine that is set up for agentbox alone has no bridge.
    await client.build({ tag, contextDir: writeBuildContext(scratchDir, files), args, network: "host" }, onLine);
  };
  return { name: "debian", tag, parents: [], make };
}
