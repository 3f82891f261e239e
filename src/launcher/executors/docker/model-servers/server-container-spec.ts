import { basename, dirname, join } from "node:path";
import type { ContainerCreateOptions, DeviceRequest } from "dockerode";
import type { DataDirLayout } from "../../../../config/data-dir-layout.js";
import { modelContainerSettings } from "../../../../config/model-container-settings.js";
import { type ContainerModel, modelServerImage, requiredGpus, sleepsWhenSwapped } from "../../../../config/models.js";
import { AgentboxError } from "../../../../contract/errors.js";
import { sha256OfJson, shortHash } from "../../../../util/digest.js";
import { containerName, roleLabels } from "../../sandbox/container-names.js";
import { SECURITY_OPTIONS } from "../engine/create-options.js";
import { llamaCppLaunchSpec } from "./llama-cpp-spec.js";
import type { ServerLaunchSpec } from "./server-launch-spec.js";
import { vllmLaunchSpec } from "./vllm-spec.js";

export const SERVER_LABELS = {
  model: "agentbox.model",
  gpus: "agentbox.gpus",
  settings: "agentbox.settings",
  sleeps: "agentbox.sleeps",
} as const;
export const HUGGING_FACE_TOKEN_VARIABLE = "HF_TOKEN";

/** A configured model, on the devices that it was leased. */
export interface ModelOnGpus {
  name: string;
  model: ContainerModel;
  gpus: number[];
}

/** What the host adds to a placement. */
interface ServerHost {
  layout: DataDirLayout;
  uid: number;
  hasBridge: boolean;
  hubToken: string | undefined;
}

/** Every backend's container has `vllm` in its name, since running containers of earlier releases are found by it. */
export function serverContainerName(layout: DataDirLayout, model: string): string {
  return containerName(layout.dataDir, `vllm-${shortHash(model)}`);
}

/** The host's folders, by where the container sees them. Weights are shared among models; compiled code is not. */
export function serverFolderMounts(layout: DataDirLayout, model: string): Record<string, string> {
  const cache = join(layout.privateDir("launcher"), "model-cache");
  return {
    "/run/agentbox": dirname(layout.backendSocket(model)),
    "/cache/huggingface": join(cache, "huggingface"),
    "/cache/home": join(cache, shortHash(model)),
  };
}

export function assertConfiguredGpus({ name, model, gpus }: ModelOnGpus): void {
  const wanted = requiredGpus(model);
  if ("count" in wanted ? gpus.length === wanted.count : gpus.join() === wanted.devices.join()) return;
  const configured = "count" in wanted ? `gpu_count ${wanted.count}` : `gpus [${wanted.devices.join(", ")}]`;
  const sentence = `Model ${name} has ${configured} in the launcher's config, so it cannot start on [${gpus.join(", ")}]; restart agentbox if the config has changed.`;
  throw new AgentboxError("invalid_request", sentence);
}

function deviceRequests({ model, gpus }: ModelOnGpus): DeviceRequest[] {
  if (gpus.length === 0 || model.gpu_driver === "env") return [];
  return model.gpu_driver === "cdi"
    ? [{ Driver: "cdi", DeviceIDs: gpus.map((index) => `nvidia.com/gpu=${index}`) }]
    : [{ Driver: "nvidia", DeviceIDs: gpus.map(String), Capabilities: [["gpu"]] }];
}

function environment({ model, gpus }: ModelOnGpus, program: ServerLaunchSpec, hubToken: string | undefined): string[] {
  const variables = {
    HOME: "/cache/home",
    HF_HOME: "/cache/huggingface",
    ...program.env,
    ...model.env,
    // The image says `all`, which an engine whose default runtime is NVIDIA's would obey.
    NVIDIA_VISIBLE_DEVICES: gpus.length > 0 && model.gpu_driver !== "cdi" ? gpus.join() : "void",
    ...(hubToken && { [HUGGING_FACE_TOKEN_VARIABLE]: hubToken }),
  };
  return Object.entries(variables).map(([name, value]) => `${name}=${value}`);
}

/** Equal for placements that give the same server, so that a change to a budget or a timeout costs no reload. */
export function serverSettingsDigest({ name, model, gpus }: ModelOnGpus): string {
  return sha256OfJson(...modelContainerSettings(name, model), gpus);
}

export function serverCreateOptions(placement: ModelOnGpus, host: ServerHost): ContainerCreateOptions {
  const { name, model, gpus } = placement;
  const { layout } = host;
  const socket = `/run/agentbox/${basename(layout.backendSocket(name))}`;
  const program =
    model.backend === "vllm" ? vllmLaunchSpec(name, model, socket) : llamaCppLaunchSpec(name, model, socket);
  const folders = Object.entries(serverFolderMounts(layout, name));
  return {
    name: serverContainerName(layout, name),
    Image: modelServerImage(model),
    Labels: {
      ...roleLabels(layout.dataDir, "backend"),
      [SERVER_LABELS.model]: name,
      [SERVER_LABELS.gpus]: gpus.join(),
      [SERVER_LABELS.settings]: serverSettingsDigest(placement),
      ...(sleepsWhenSwapped(model) && { [SERVER_LABELS.sleeps]: "true" }),
    },
    ...(model.entrypoint && { Entrypoint: model.entrypoint }),
    Cmd: program.args,
    Env: environment(placement, program, host.hubToken),
    // Our own uid, or the gateway could not open the socket. vLLM's image is made for group 0.
    User: `${host.uid}:0`,
    Healthcheck: { Test: ["NONE"] },
    HostConfig: {
      NetworkMode: model.network ?? (host.hasBridge && program.downloads ? "bridge" : "none"),
      IpcMode: "private",
      ...(program.shmBytes && { ShmSize: program.shmBytes }),
      CapDrop: ["ALL"],
      SecurityOpt: SECURITY_OPTIONS,
      DeviceRequests: deviceRequests(placement),
      LogConfig: { Type: "json-file", Config: { "max-size": "10m", "max-file": "2" } },
      Mounts: [
        ...folders.map(([Target, Source]) => ({ Type: "bind" as const, Source, Target })),
        ...Object.entries(program.readOnlyPaths).map(([Target, Source]) => ({
          Type: "bind" as const,
          Source,
          Target,
          ReadOnly: true,
        })),
      ],
      ...(model.memory && { Memory: model.memory, MemorySwap: model.memory }),
    },
  };
}
