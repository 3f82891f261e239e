import { join, posix } from "node:path";
import { dataDirLayout } from "../../../config/data-dir-layout.js";
import { findService, type ServiceDefinition } from "../../../config/sandbox-services.js";
import type { Config } from "../../../config/schema.js";
import { AgentboxError } from "../../../contract/errors.js";
import { SANDBOX_UID } from "../../../contract/identifiers.js";
import { LABEL_KEYS, roleLabels, serviceContainerName } from "./container-names.js";
import type { ContainerSpec, Mount } from "./container-spec.js";
import { initCommandLine, initFileMounts, SYSTEM_PATH } from "./init-process.js";
import type { SandboxPlan, ServicePlan } from "./sandbox-spec.js";

/** The extra time that a service's deadline allows for starting the containers. */
const START_MARGIN_MS = 120_000;
const GRACE_MS = 1000;
/** The share of a service's memory that its files may use. The rest is for the program, so that too much data is a plain "no space" error. */
const FILES_SHARE = 0.75;

export interface ServiceImage {
  tag: string;
  /** As `NAME=value`. */
  env: string[];
  /** The folders that it declares as volumes. */
  volumes: string[];
}

export interface ServicesInput {
  run: string;
  serves: "agent" | "check";
  services: { service: ServiceDefinition; image: ServiceImage }[];
  /** Has init, which no service's image does. */
  tools: Mount;
}

/** Holds the files that the service's init writes. */
export function serviceOutputDir(runDir: string, name: string): string {
  return join(runDir, "services", name);
}

/** The services of these names, each once. The config may have been reloaded since the task was accepted. */
export function resolveServices(config: Config, names: string[]): ServiceDefinition[] {
  const services: ServiceDefinition[] = [];
  for (const name of new Set(names)) {
    const service = findService(config, name);
    if (!service) {
      const sentence = `The service ${JSON.stringify(name)} is not under services in the config; add it there.`;
      throw new AgentboxError("spawn", sentence);
    }
    const samePort = service.port && services.find(({ port }) => port === service.port);
    if (samePort) {
      const sentence = `The services ${samePort.name} and ${name} both use port ${service.port}; name only one of them.`;
      throw new AgentboxError("spawn", sentence);
    }
    services.push(service);
  }
  return services;
}

/** The plan with its services, which share one loopback with the sandbox. The first of them owns it. */
export function addServicesToPlan(config: Config, plan: SandboxPlan, input: ServicesInput): SandboxPlan {
  const { data_dir, sandbox, limits } = config;
  const { run } = input;
  const runDir = dataDirLayout(data_dir).runDir(run);
  const definitions = input.services.map(({ service }) => service);
  const names = definitions.map(({ name }) => name);
  const [owner] = names.map((name) => serviceContainerName(data_dir, run, name));
  const readyMs = Math.max(...definitions.map(({ ready_timeout }) => ready_timeout));
  const timeoutMs = readyMs + START_MARGIN_MS + Number(plan.spec.labels[LABEL_KEYS.lifetimeMs]);

  const services = input.services.map(({ service, image }, index): ServicePlan => {
    const { name, memory } = service;
    const ready = { port: service.port, argv: service.ready };
    const init = { timeoutMs, graceMs: GRACE_MS, stdoutBytes: limits.stderr, maxFileBytes: memory, ready };
    const imageEnv = Object.fromEntries(image.env.map((entry) => entry.split(/=(.*)/s, 2)));
    // Left uncovered, an image's volume would be a folder on the host's disk that nothing limits.
    const folders = new Set(["/tmp", ...image.volumes, ...service.writable].map((path) => posix.resolve("/", path)));
    const fileBytes = Math.ceil(memory * FILES_SHARE);
    const spec: ContainerSpec = {
      name: serviceContainerName(data_dir, run, name),
      labels: {
        ...roleLabels(data_dir, "service"),
        [LABEL_KEYS.run]: run,
        [LABEL_KEYS.lifetimeMs]: `${timeoutMs + GRACE_MS}`,
      },
      image: image.tag,
      argv: initCommandLine(init, service.command),
      env: { PATH: SYSTEM_PATH, LANG: "C.UTF-8", ...imageEnv, HOME: "/tmp", ...service.env },
      workingDir: "/tmp",
      uid: SANDBOX_UID,
      gid: SANDBOX_UID,
      capabilities: [],
      mounts: [
        input.tools,
        { source: join(runDir, "hosts"), target: "/etc/hosts" },
        ...initFileMounts(serviceOutputDir(runDir, name), ["stdout", "stderr", "status", "ready"]),
      ],
      tmpfs: [...folders].map((target) => ({ target, sizeBytes: fileBytes })),
      shmBytes: fileBytes,
      memoryBytes: memory,
      cpus: sandbox.cpus,
      pids: sandbox.pids,
      runtime: sandbox.runtime,
      loopbackOf: index === 0 ? undefined : owner,
    };
    return { name, spec, readyTimeoutMs: service.ready_timeout };
  });

  return {
    services,
    // Tests that were written for a CI job in a container reach a service by its name.
    files: { ...plan.files, hosts: `${plan.files.hosts}127.0.0.1 ${names.join(" ")}\n` },
    spec: {
      ...plan.spec,
      labels: {
        ...plan.spec.labels,
        [LABEL_KEYS.services]: names.join(","),
        [LABEL_KEYS.serves]: input.serves,
      },
      env: Object.assign({}, ...definitions.map(({ provides }) => provides), plan.spec.env),
      loopbackOf: owner,
    },
  };
}
