import type {
  KubernetesObject,
  V1Pod,
  V1SelfSubjectAccessReview,
  V1Service,
  VersionInfo,
} from "@kubernetes/client-node";
import { ObjectSerializer } from "@kubernetes/client-node/dist/gen/models/ObjectSerializer.js";
import type { Logger } from "pino";
import type { Config } from "../../../../config/schema.js";
import { AgentboxError } from "../../../../contract/errors.js";
import { installationLabels } from "../names-and-labels.js";
import { KubernetesApiConnection } from "./api-connection.js";
import { clusterUnavailableError, hasStatus, isOverQuota } from "./api-errors.js";
import type { Cluster } from "./cluster.js";
import { createExec } from "./create-exec.js";
import { loadKubeConfig } from "./load-kube-config.js";
import { PodWatcher } from "./pod-watcher.js";
import { TIME_LIMITS, type TimeLimits } from "./time-limits.js";

interface ClusterOptions {
  config: Pick<Config, "kubernetes" | "data_dir">;
  log: Logger;
  /** A file that replaces KUBECONFIG and the pod's service account. */
  kubeconfig?: string | undefined;
  limits?: Partial<TimeLimits>;
}

const POD = { resource: "pods", type: "V1Pod", noun: "pod" };
const CLAIM = { resource: "persistentvolumeclaims", type: "V1PersistentVolumeClaim", noun: "volume claim" };
const SERVICE = { resource: "services", type: "V1Service", noun: "Service" };
type Kind = typeof POD;

const nameOf = (object: KubernetesObject): string => object.metadata?.name ?? "";

function unlessMissing(error: unknown): undefined {
  if (!hasStatus(error, 404)) throw error;
}

/** Starts the watch of pods. Fails as `invalid_config` if there is no login, but not if the server is down. */
export function connectCluster({ config, log, kubeconfig, limits }: ClusterOptions): Cluster {
  const kubeConfig = loadKubeConfig(kubeconfig);
  const namespace =
    config.kubernetes.namespace ?? kubeConfig.getContextObject(kubeConfig.getCurrentContext())?.namespace ?? "default";
  const server = new KubernetesApiConnection(kubeConfig, { ...TIME_LIMITS, ...limits });
  const labels = installationLabels(config);
  const listPath = (kind: Kind): string => `/api/v1/namespaces/${namespace}/${kind.resource}`;
  const objectPath = (kind: Kind, name: string): string => `${listPath(kind)}/${encodeURIComponent(name)}`;
  const pods = new PodWatcher(server, listPath(POD), labels, log);

  function read<T extends KubernetesObject>(kind: Kind, name: string): Promise<T | undefined> {
    const action = `read the ${kind.noun} ${name}`;
    return server.call<T>({ action, method: "GET", path: objectPath(kind, name) }).catch(unlessMissing);
  }

  async function remove(kind: Kind, name: string, body?: object): Promise<void> {
    const action = `delete the ${kind.noun} ${name}`;
    await server.call({ action, method: "DELETE", path: objectPath(kind, name), body }).catch(unlessMissing);
  }

  /** Gives the object of that name, new or old, unless it has been deleted meanwhile. */
  async function create(kind: Kind, object: KubernetesObject, dryRun: boolean): Promise<KubernetesObject | undefined> {
    const action = `create the ${kind.noun} ${nameOf(object)}`;
    const path = `${listPath(kind)}${dryRun ? "?dryRun=All" : ""}`;
    const body = ObjectSerializer.serialize(object, kind.type, "");
    try {
      return await server.call<KubernetesObject>({ action, method: "POST", path, body });
    } catch (error) {
      if (hasStatus(error, 409) && error.status.reason === "AlreadyExists") return read(kind, nameOf(object));
      // A quota is checked before the name is, so an object that has filled it is refused when it is created again.
      const existing = hasStatus(error, 403) && isOverQuota(error.status) && (await read(kind, nameOf(object)));
      if (!existing) throw error;
      return existing;
    }
  }

  /** The watch would never show a pod without our labels, and a claim without them holds another's files. */
  function refuseForeign(kind: Kind, object: KubernetesObject | undefined): void {
    if (!object || Object.entries(labels).every(([key, value]) => object.metadata?.labels?.[key] === value)) return;
    const sentence = `The ${kind.noun} ${nameOf(object)} in the namespace ${namespace} lacks this installation's labels.`;
    throw new AgentboxError("spawn", sentence);
  }

  return {
    namespace,
    pods,

    async createPod(pod, { dryRun = false } = {}): Promise<void> {
      if (dryRun) return void (await create(POD, pod, true));
      await pods.waitUntilShown(nameOf(pod), async () => {
        const stored = await create(POD, pod, false);
        refuseForeign(POD, stored);
        return stored as V1Pod | undefined;
      });
    },
    deletePod: (name, gracePeriodSeconds) => remove(POD, name, { gracePeriodSeconds }),

    async createClaim(claim, { dryRun = false } = {}): Promise<void> {
      if (dryRun) return void (await create(CLAIM, claim, true));
      // Creating it again would charge a quota again, and a run that waits for its pod asks many times.
      const stored = (await read(CLAIM, nameOf(claim))) ?? (await create(CLAIM, claim, false));
      refuseForeign(CLAIM, stored);
      if (stored?.metadata?.deletionTimestamp) {
        throw clusterUnavailableError(`An earlier volume claim ${nameOf(claim)} is still being deleted.`);
      }
    },
    deleteClaim: (name) => remove(CLAIM, name),
    async hasClaim(name): Promise<boolean> {
      const claim = await read(CLAIM, name);
      return claim !== undefined && !claim.metadata?.deletionTimestamp;
    },

    async readServiceAddress(name): Promise<string> {
      const address = (await read<V1Service>(SERVICE, name))?.spec?.clusterIP;
      if (address && address !== "None") return address;
      const sentence = `The namespace ${namespace} has no Service ${name} with a cluster IP; check kubernetes.gateway_service.`;
      throw new AgentboxError("spawn", sentence);
    },

    async readVersion(): Promise<string> {
      const call = { action: "read its version", method: "GET", path: "/version" } as const;
      return (await server.call<VersionInfo>(call)).gitVersion;
    },
    async isAllowed(permission): Promise<boolean> {
      const review = await server.call<V1SelfSubjectAccessReview>({
        action: "say what the launcher may do",
        method: "POST",
        path: "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews",
        body: { spec: { resourceAttributes: { namespace, ...permission } } },
      });
      return review.status?.allowed === true;
    },

    exec: createExec(server, listPath(POD)),
    close: () => server.close(),
  };
}
