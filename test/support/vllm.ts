import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { dataDirLayout } from "../../dist/config/data-dir-layout.js";
import { ImageClient } from "../../dist/launcher/executors/docker/engine/image-client.js";
import { builtInImageRecipes } from "../../dist/launcher/executors/docker/images/built-in-images.js";
import { defineImage } from "../../dist/launcher/executors/docker/images/image-recipe.js";

const FILES = {
  Dockerfile: 'ARG PARENT\nFROM $PARENT\nCOPY vllm.cjs /\nENTRYPOINT ["node", "/vllm.cjs"]\n',
  "vllm.cjs": fs.readFileSync(new URL("vllm-stand-in.cjs", import.meta.url), "utf8"),
};

export const TOOL_FLAGS = ["--enable-auto-tool-choice", "--tool-call-parser", "hermes"];
/** Has the stand-in load until `finishLoading` is called. */
export const SLOW_START = ["--load-until", "/run/agentbox/loaded"];

function baseOf(recipe) {
  return recipe.name === "base" ? recipe : baseOf(recipe.parents[0]);
}

async function build() {
  const recipe = defineImage("vllm-stand-in", FILES, { PARENT: baseOf(builtInImageRecipes(undefined).helper) });
  const client = new ImageClient();
  if (await client.has(recipe.tag)) return recipe.tag;
  const scratchDir = fs.mkdtempSync(join(tmpdir(), "abx-vllm-"));
  await recipe.make({ client, scratchDir, onLine: () => {} }).finally(() => fs.rmSync(scratchDir, { recursive: true }));
  return recipe.tag;
}

let image;

/**
 * The config entry of a stand-in vLLM; vllm-stand-in.cjs lists the flags for `args`. It is leased its `gpus` like any
 * other, but `gpu_driver: env` asks the engine for no device, so it runs without one.
 */
export async function vllmModel(args = [], fields = {}) {
  image ??= build();
  return {
    backend: "vllm",
    image: await image,
    args: ["made-up/model", ...args],
    gpu_driver: "env",
    network: "none",
    ...fields,
  };
}

/** For a model with `SLOW_START` whose container runs. */
export function finishLoading(dataDir, model) {
  fs.writeFileSync(join(dirname(dataDirLayout(dataDir).backendSocket(model)), "loaded"), "");
}

/** The served names of all the loads so far, in order. */
export function loadsOf(dataDir) {
  const file = join(dataDir, "launcher/model-cache/huggingface/loads");
  return fs.existsSync(file) ? fs.readFileSync(file, "utf8").trim().split("\n") : [];
}
