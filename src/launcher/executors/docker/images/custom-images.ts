import type { ImageConfig } from "../../../../config/images.js";
import { envNameProblem } from "../../../../contract/public/task-env.js";
import { SYSTEM_PATH } from "../init/command-line.js";
import { proxyBuildArgs } from "./debian-image.js";
import { contentHashTag, type FileContents, type ImageRecipe, readShippedFiles, writeFiles } from "./image-recipe.js";

const BUILD_DIR = "/.agentbox/build";

/** Stock images point these at folders that are read-only in a sandbox. Unset, they default to the home folder. */
const CACHE_FOLDER = /^(GOPATH|GO(MOD)?CACHE|CARGO_HOME|GRADLE_USER_HOME|MAVEN_CONFIG|TMPDIR|XDG_\w+)$/;
const OF_THE_BUILD = /^(HOSTNAME|USER|TERM|DEBIAN_FRONTEND)$|_proxy$/i;

function dockerfile({ packages, run, env }: ImageConfig): string {
  // The exec form, since a command may hold line breaks and the base may have a SHELL of its own.
  const sh = (...args: string[]): string => `RUN ${JSON.stringify(["/bin/sh", ...args])}`;
  return [
    ...["ARG PARENT", "FROM $PARENT", "USER 0:0", `COPY *.sh gitconfig ${BUILD_DIR}/`],
    ...(packages.length > 0 ? [sh(`${BUILD_DIR}/install.sh`, ...packages)] : []),
    ...Object.entries(env).map(([name, value]) => `ENV ${name}="${value.replace(/["\\]/g, "\\$&")}"`),
    ...run.map((command) => sh("-ec", command)),
    sh(`${BUILD_DIR}/finish.sh`),
  ].join("\n");
}

/** An entry of `images` on the base with this id, so that a base which was pulled anew gives a new tag. */
export function customImageRecipe(name: string, image: ImageConfig, baseId: string): ImageRecipe {
  const { gitconfig = "" } = readShippedFiles("base");
  const files: FileContents = { ...readShippedFiles("toolchain"), gitconfig, Dockerfile: dockerfile(image) };
  const tag = contentHashTag("toolchain", [files, baseId]);
  return {
    name,
    tag,
    parents: [],
    make: ({ client, scratchDir, onLine }): Promise<void> => {
      const args = { ...proxyBuildArgs(), PARENT: baseId };
      return client.build({ tag, contextDir: writeFiles(scratchDir, files), args, network: "host" }, onLine);
    },
  };
}

/** Which of a built image's variables reach a sandbox: its search paths, the config's, and what a caller could set. */
export function customImageEnv(imageEnv: string[], configured: ImageConfig["env"]): Record<string, string> {
  const all = imageEnv.map((entry) => entry.split(/=(.*)/s, 2) as [string, string?]);
  const passes = (name: string, value: string): boolean =>
    Object.hasOwn(configured, name) ||
    name === "PATH" ||
    name === "LD_LIBRARY_PATH" ||
    !(envNameProblem(name) || CACHE_FOLDER.test(name) || OF_THE_BUILD.test(name) || /:\/\/[^/\s]*@/.test(value));
  const env = Object.fromEntries(all.flatMap(([name, value = ""]) => (passes(name, value) ? [[name, value]] : [])));
  const folders = `${env.PATH ?? ""}:${SYSTEM_PATH}`.split(":").filter((folder) => folder.startsWith("/"));
  return { ...env, PATH: [...new Set(folders)].join(":") };
}
