import { z } from "zod";
import { MIB } from "../util/units.js";
import { byteSizeSchema, durationMsSchema, nonZeroAmountSchema } from "./value-schemas.js";

const objectNameSchema = z
  .string()
  .regex(/^[a-z0-9]([a-z0-9.-]{0,251}[a-z0-9])?$/, "must be a Kubernetes name, in lower case");
const portSchema = z.int().min(1).max(65_535);

function parseCpus(value: string | number): number {
  const [, amount, milli] = /^(\d*\.?\d+)(m?)$/.exec(String(value).trim()) ?? [];
  return Number(amount) / (milli ? 1000 : 1);
}

const cpusSchema = nonZeroAmountSchema(parseCpus, "must be a number above zero, such as 2, 0.5 or 500m");
/** A number with no unit counts bytes, which is never meant here. */
const sizeSchema = byteSizeSchema.refine((bytes) => bytes >= MIB, "needs a unit, as in 20GiB");

/** Read only with `executor: kubernetes`. The Helm chart fills it in. */
export const kubernetesSchema = z.strictObject({
  /** When absent, that of the launcher's service account or kubeconfig. */
  namespace: objectNameSchema.optional(),
  /** Starts the names of runs' pods and volumes, and is their `app.kubernetes.io/instance` label. */
  instance: z
    .string()
    .regex(/^[a-z0-9]([a-z0-9-]{0,38}[a-z0-9])?$/, "must be at most 40 lower-case letters, digits and hyphens")
    .default("agentbox"),
  /** The Service through which runs reach the gateway. They have no DNS, so the launcher gives them its IP address. */
  gateway_service: objectNameSchema.default("agentbox-gateway"),
  /** Replaces that Service's address. */
  gateway_address: z.union([z.ipv4(), z.ipv6()], "must be an IP address").optional(),
  gateway_port: portSchema.default(6401),
  /** The gateway listens here too, and the NetworkPolicy must keep runs from it. */
  probe_port: portSchema.default(6402),
  /** How long a new pod has to reach the gateway and to lose all else. */
  probe_timeout: durationMsSchema.prefault("30s"),
  storage_class: objectNameSchema.optional(),
  volume_size: sizeSchema.prefault("20GiB"),
  /** How long a run's files are waited for after its node is lost. */
  volume_timeout: durationMsSchema.prefault("30m"),
  /** What the scheduler sets aside for a sandbox. `sandbox` has its limits. */
  requests: z.strictObject({ cpus: cpusSchema.prefault(1), memory: sizeSchema.prefault("2GiB") }).prefault({}),
  runtime_class: objectNameSchema.optional(),
  priority_class: objectNameSchema.optional(),
  /** Where seccomp/sandbox.json is installed on the nodes, relative to the kubelet's seccomp folder. */
  seccomp_profile: z.string().min(1).optional(),
  image_pull_secrets: z.array(objectNameSchema).default([]),
  node_selector: z.record(z.string(), z.string()).default({}),
  tolerations: z
    .array(
      z.strictObject({
        key: z.string().optional(),
        operator: z.enum(["Exists", "Equal"]).optional(),
        value: z.string().optional(),
        effect: z.enum(["NoSchedule", "PreferNoSchedule", "NoExecute"]).optional(),
        tolerationSeconds: z.int().min(0).optional(),
      }),
    )
    .default([]),
});
export type KubernetesConfig = z.output<typeof kubernetesSchema>;
