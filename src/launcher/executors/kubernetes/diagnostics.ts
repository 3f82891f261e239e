import type { V1PersistentVolumeClaim, V1Pod } from "@kubernetes/client-node";
import { allServices } from "../../../config/sandbox-services.js";
import type { Config } from "../../../config/schema.js";
import { isDaemonOrEngineUnavailable } from "../../../contract/errors.js";
import {
  type Diagnostic,
  diagnosticFromError,
  failedDiagnostic,
  okDiagnostic,
  problemsOrOk,
  skippedDiagnostic,
  warningDiagnostic,
} from "../../../contract/internal/diagnostics.js";
import { errorMessage } from "../../../util/errors.js";
import { pinnedCustomImageRecipe, serviceImageRecipe } from "../docker/images/custom-images.js";
import type { Cluster, Permission } from "./api/cluster.js";

interface Parts {
  config: Config;
  cluster: Cluster;
  executor: {
    probeContainment(signal: AbortSignal): Promise<void>;
    samplePod(): V1Pod;
    sampleClaim(): V1PersistentVolumeClaim;
  };
  steps: { ping(): Promise<void> };
}

/** The first whose exec can close a program's stdin. */
const MIN_MINOR_VERSION = 30;
/** The probe's node may have to pull the helper image first. */
const PROBE_POD_START_MS = 180_000;
const PUSH = "Run `agentbox images push REGISTRY --helm` with this config, and give its output to `helm upgrade`.";

/** `check` gives the line for a pass, or throws. */
function diagnose(name: string, fix: string, check: () => Promise<string>): Promise<Diagnostic> {
  return check().then(
    (message) => okDiagnostic(name, message),
    (error) => diagnosticFromError(name, error, fix),
  );
}

async function diagnoseVersion({ cluster }: Parts): Promise<Diagnostic> {
  try {
    const version = await cluster.readVersion();
    const [, major, minor] = /^v?(\d+)\.(\d+)/.exec(version) ?? [];
    if (Number(major) > 1 || Number(minor) >= MIN_MINOR_VERSION)
      return okDiagnostic("cluster", `Kubernetes ${version}, in the namespace ${cluster.namespace}.`);
    const message = `Kubernetes ${version} is not supported.`;
    return failedDiagnostic("cluster", message, `Upgrade the cluster to 1.${MIN_MINOR_VERSION} or later.`);
  } catch (error) {
    return failedDiagnostic("cluster", errorMessage(error), "Check that the control pod can reach the API server.");
  }
}

function neededPermissions({ kubernetes }: Config): Permission[] {
  const each = (verbs: string[], what: Omit<Permission, "verb">): Permission[] =>
    verbs.map((verb) => ({ verb, ...what }));
  return [
    ...each(["create", "get", "list", "watch", "delete"], { resource: "pods" }),
    ...each(["create", "get"], { resource: "pods", subresource: "exec" }),
    ...each(["create", "get", "delete"], { resource: "persistentvolumeclaims" }),
    ...each(kubernetes.gateway_address ? [] : ["get"], { resource: "services", name: kubernetes.gateway_service }),
  ];
}

async function diagnoseRights({ config, cluster }: Parts): Promise<Diagnostic> {
  const fix = "Bind the chart's Role to the launcher's service account; `helm upgrade` restores both.";
  const needed = neededPermissions(config);
  try {
    const allowed = await Promise.all(needed.map((permission) => cluster.isAllowed(permission)));
    const missing = needed
      .filter((_, index) => !allowed[index])
      .map(
        ({ verb, resource, subresource, name }) => `${verb} ${[resource, subresource ?? name ?? []].flat().join("/")}`,
      );
    if (missing.length > 0) return failedDiagnostic("rights", `The launcher may not ${missing.join(", ")}.`, fix);
    return okDiagnostic("rights", "The launcher may do all that it needs with pods and volume claims.");
  } catch (error) {
    return failedDiagnostic("rights", errorMessage(error), fix);
  }
}

async function diagnoseAdmission({ cluster, executor }: Parts): Promise<Diagnostic> {
  try {
    await cluster.createClaim(executor.sampleClaim(), { dryRun: true });
    await cluster.createPod(executor.samplePod(), { dryRun: true });
    return okDiagnostic("admission", "A run's pod and volume claim are accepted in a dry run.");
  } catch (error) {
    return isDaemonOrEngineUnavailable(error)
      ? warningDiagnostic("admission", errorMessage(error), "Tasks wait while this lasts. If it is a quota, raise it.")
      : failedDiagnostic(
          "admission",
          errorMessage(error),
          "Change that policy, or the config's kubernetes or sandbox.",
        );
  }
}

function diagnoseImages({ config }: Parts): Diagnostic[] {
  if (!config.image_registry)
    return [failedDiagnostic("images", "There is no image_registry, so the nodes cannot pull the images.", PUSH)];
  const unpinned = [
    ...Object.entries(config.images).flatMap(([name, image]) =>
      pinnedCustomImageRecipe(config, name, image) ? [] : `image ${name}`,
    ),
    ...allServices(config).flatMap((service) =>
      service.image || serviceImageRecipe(config, service).isPulled ? [] : `service ${service.name}`,
    ),
  ];
  const problems = unpinned.map((check) => failedDiagnostic(check, "image_digests has no digest for it.", PUSH));
  return problemsOrOk(problems, "images", `All are pinned by digest in ${config.image_registry}.`);
}

function diagnoseSeccomp({ config: { kubernetes } }: Parts): Diagnostic {
  const { seccomp_profile: profile } = kubernetes;
  if (profile) return okDiagnostic("seccomp", `Sandboxes use ${profile}, which each node must have.`);
  const message = "Sandboxes have only the runtime's default profile, which allows more system calls than agentbox's.";
  const fix = "Install seccomp/sandbox.json on the nodes, and set kubernetes.seccomp_profile.";
  return warningDiagnostic("seccomp", message, fix);
}

function diagnoseGatewayService({ config: { kubernetes }, cluster }: Parts): Promise<Diagnostic> {
  return diagnose("gateway service", "Check kubernetes.gateway_service.", async () => {
    const address = kubernetes.gateway_address ?? (await cluster.readServiceAddress(kubernetes.gateway_service));
    return `Runs connect to ${address}, on port ${kubernetes.gateway_port}.`;
  });
}

function diagnoseNetworkPolicy({ config, executor }: Parts): Promise<Diagnostic> {
  const fix = "See `kubectl get events`. If a node was still pulling the image, run doctor again.";
  return diagnose("network policy", fix, async () => {
    await executor.probeContainment(AbortSignal.timeout(PROBE_POD_START_MS + config.kubernetes.probe_timeout));
    return "A pod with a run's labels reached the gateway's port, and neither its other port nor the API server.";
  });
}

/** The part of `agentbox doctor` that needs the launcher's login. It starts one pod, and removes it. */
export async function diagnoseCluster(parts: Parts): Promise<Diagnostic[]> {
  const gitContainer = await diagnose("git container", "Read its log.", () =>
    parts.steps.ping().then(() => "It answers."),
  );
  const settings = [gitContainer, ...diagnoseImages(parts), diagnoseSeccomp(parts)];
  const version = await diagnoseVersion(parts);
  if (version.status === "failed") return [...settings, version];
  const access = await Promise.all([diagnoseRights(parts), diagnoseAdmission(parts), diagnoseGatewayService(parts)]);
  const blocker = access.find(({ status }) => status === "failed");
  const network = blocker
    ? skippedDiagnostic("network policy", `It cannot be probed while the check "${blocker.check}" fails.`)
    : await diagnoseNetworkPolicy(parts);
  return [...settings, version, ...access, network];
}
