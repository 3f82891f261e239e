// The Helm chart on a real API server that enforces the `restricted` level. There is no node, so no pod starts.
import { execFileSync } from "node:child_process";
import { X509Certificate } from "node:crypto";
import * as fs from "node:fs";
import { dirname, join } from "node:path";
import { pino } from "pino";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { parse, parseAllDocuments } from "yaml";
import { dataDirLayout } from "../../src/config/data-dir-layout.js";
import { kubernetesSchema } from "../../src/config/kubernetes.js";
import { readListenerCertificate } from "../../src/config/listener-certificate.js";
import { parseConfig } from "../../src/config/load.js";
import { configFileSchema } from "../../src/config/schema.js";
import { builtInImageRecipes } from "../../src/launcher/executors/docker/images/built-in-images.js";
import { customImagePushTag } from "../../src/launcher/executors/docker/images/custom-images.js";
import { connectCluster } from "../../src/launcher/executors/kubernetes/api/connect-cluster.js";
import { diagnoseCluster } from "../../src/launcher/executors/kubernetes/diagnostics.js";
import { createKubernetesExecutor } from "../../src/launcher/executors/kubernetes/kubernetes-executor.js";
import { probePodManifest, volumeAccessPodManifest } from "../../src/launcher/executors/kubernetes/manifests.js";
import { PACKAGE_ROOT, VERSION } from "../../src/util/package-root-and-version.js";
import { startControlPlane } from "../cluster/harness/control-plane.js";

const CHART = join(PACKAGE_ROOT, "deploy/helm/agentbox");
const VLLM = fs.readFileSync(join(PACKAGE_ROOT, "deploy/kubernetes/vllm.yaml"), "utf8");
const [RELEASE, NAMESPACE] = ["box", "agents"];
const CORE = `/api/v1/namespaces/${NAMESPACE}`;
const POLICIES = `/apis/networking.k8s.io/v1/namespaces/${NAMESPACE}/networkpolicies`;

const REGISTRY = "registry.example.com/agentbox";
const DIGEST = `sha256:${"a".repeat(64)}`;
const TURNS = '\uFEFFturns:\r\n  - say: "<done> ✓ 🙂"\n\n';
const VALUES = {
  images: { control: `${REGISTRY}/agentbox-service@${DIGEST}`, helper: `${REGISTRY}/agentbox-helper@${DIGEST}` },
  config: {
    image_registry: REGISTRY,
    image_digests: { "agentbox-helper:0123456789abcdef": DIGEST },
    default_model: "scripted",
    models: {
      scripted: { backend: "script", script: "turns.yaml", token_budget: 50_000_000 },
      // The entry in the example's comment.
      ...parse(
        VLLM.match(/^# {3}.*/gm)
          .join("\n")
          .replace(/^#/gm, ""),
      ).config.models,
    },
    agents: { own: { command: ["own"], image: "example.com/own:1" } },
    images: { ruby: { base: "ruby:3-trixie" } },
    services: { postgres: {}, queue: { image: "example.com/queue:1", command: "queue", port: 5672 } },
    http: { allowed_hosts: ["proxy.example.org"] },
    kubernetes: { gateway_port: 7401, image_pull_secrets: ["pull"] },
  },
  files: { "turns.yaml": TURNS },
  keysSecret: "keys",
  api: { hosts: ["box.example.org", "192.0.2.7"] },
};

let plane;
let template;
let config;

/** Helm reads YAML, in which a byte-order mark must be escaped. */
const helm = (args, values = VALUES) =>
  plane.helm([...args, "--namespace", NAMESPACE, "--values", "-"], {
    input: JSON.stringify(values).replace("\uFEFF", "\\uFEFF"),
  });
const readTemplate = async () =>
  (await plane.api("GET", `/apis/apps/v1/namespaces/${NAMESPACE}/statefulsets/${RELEASE}`)).spec.template;
const tryPod = ({ metadata, spec }) =>
  plane.api("POST", `${CORE}/pods?dryRun=All`, { metadata: { ...metadata, name: "tried" }, spec });
const containerOf = (name) => template.spec.containers.find((container) => container.name === name);
const selects = (selector, labels) => Object.entries(selector).every(([key, value]) => labels[key] === value);

async function readTlsSecret() {
  const { data } = await plane.api("GET", `${CORE}/secrets/${RELEASE}-tls`);
  return Object.fromEntries(Object.entries(data).map(([name, text]) => [name, atob(text)]));
}

beforeAll(async () => {
  plane = await startControlPlane();
  await Promise.all([plane.createNamespace(NAMESPACE), plane.createNamespace("other")]);
  await helm(["install", RELEASE, CHART]);
  template = await readTemplate();
  const { data } = await plane.api("GET", `${CORE}/configmaps/${RELEASE}-config`);
  const env = Object.fromEntries(containerOf("server").env.map(({ name, value }) => [name, value]));
  config = parseConfig(data["agentbox.yaml"], env.AGENTBOX_CONFIG, env);
}, 300_000);
afterAll(() => plane?.close());

describe("the control pod", () => {
  test("is accepted, where a pod that is not restricted is refused", async () => {
    await tryPod(template);
    const loose = structuredClone(template);
    loose.spec.containers[0].securityContext.allowPrivilegeEscalation = true;
    await expect(tryPod(loose)).rejects.toThrow(/violates PodSecurity.*restricted/);
  });

  test("has a config that loads, with what the chart sets beside the user's keys", async () => {
    expect(config).toMatchObject({
      executor: "kubernetes",
      http: { listen: { host: "0.0.0.0", port: 8787 }, allowed_hosts: ["proxy.example.org"] },
      kubernetes: { namespace: NAMESPACE, instance: RELEASE, gateway_port: 7401, probe_port: 6402 },
      models: { scripted: { token_budget: 50_000_000 }, coder: { local: true } },
    });
    const mountOf = (name) => containerOf("server").volumeMounts.find((mount) => mount.name === name).mountPath;
    expect([config.file, config.models.scripted.script, config.http.tls.cert].map(dirname)).toEqual(
      ["config", "config", "tls"].map(mountOf),
    );
    expect((await plane.api("GET", `${CORE}/configmaps/${RELEASE}-config`)).data["turns.yaml"]).toBe(TURNS);
    expect(template.spec.imagePullSecrets).toEqual([{ name: "pull" }]);
  });

  test("gives the keys to the gateway, the token to the launcher and the certificate to the server alone", async () => {
    // Admission would add a token to each container here, if the pod allowed it.
    const { spec } = await tryPod(template);
    const secretIn = ({ secret, projected }) =>
      secret?.secretName ?? (projected?.sources.some((source) => source.serviceAccountToken) && "token");
    const secretsOf = ({ volumeMounts, envFrom = [], env = [] }) =>
      [
        ...volumeMounts.map((mount) => secretIn(spec.volumes.find(({ name }) => name === mount.name))),
        ...envFrom.map((source) => source.secretRef?.name),
        ...env.map((variable) => variable.valueFrom?.secretKeyRef?.name),
      ].filter(Boolean);
    const all = [...spec.initContainers, ...spec.containers];
    expect(Object.fromEntries(all.map((container) => [container.name, secretsOf(container)]))).toEqual({
      folders: [],
      server: [`${RELEASE}-tls`],
      gateway: ["keys", "keys"],
      launcher: ["token"],
      git: [],
    });
    expect(spec.shareProcessNamespace).toBeUndefined();
  });

  test("shows each private folder only to its process, and probes each process's own socket", () => {
    const layout = dataDirLayout(config.data_dir);
    const seenBy = (path) =>
      template.spec.containers.flatMap(({ name, volumeMounts }) => {
        const above = volumeMounts.filter(({ mountPath }) => `${path}/`.startsWith(`${mountPath}/`));
        const [nearest] = above.sort((a, b) => b.mountPath.length - a.mountPath.length);
        return nearest?.subPath.startsWith("data") ? [name] : [];
      });
    for (const name of ["server", "gateway", "launcher"]) {
      expect(seenBy(layout.privateDir(name))).toEqual([name]);
      for (const kind of ["startup", "readiness", "liveness"]) {
        expect(containerOf(name)[`${kind}Probe`].exec.command).toContain(layout.controlSocket(name));
      }
    }
    expect(seenBy(layout.logsDir)).toEqual(["server"]);
    expect(seenBy(layout.controlDir)).toEqual(["server", "gateway", "launcher"]);
    expect(seenBy(layout.stepSocket)).toEqual(["launcher", "git"]);
    expect(containerOf("git").command.at(-1)).toContain(`serve ${layout.stepSocket} `);
  });

  test("makes every folder that it mounts, closed to others, since the kubelet would make it root's", () => {
    const volume = fs.mkdtempSync(join(plane.folder, "volume-"));
    const [program, ...args] = template.spec.initContainers[0].command.map((part) => part.replaceAll("/state", volume));
    for (const _start of [1, 2]) execFileSync(program, args);
    const mounts = template.spec.containers.flatMap(({ volumeMounts }) => volumeMounts.filter((each) => each.subPath));
    for (const { subPath, mountPath } of mounts) {
      for (const path of [subPath, mountPath.replace(config.data_dir, "data")]) {
        expect(fs.statSync(join(volume, path)).mode & 0o777, path).toBe(0o700);
      }
    }
  });

  test("is behind both Services, and runs may reach only its gateway's port", async () => {
    const { labels } = template.metadata;
    const { gateway_service, gateway_port, probe_port } = config.kubernetes;
    const [api, gateway, runs, control] = await Promise.all(
      [
        `${CORE}/services/${RELEASE}`,
        `${CORE}/services/${gateway_service}`,
        `${POLICIES}/${RELEASE}-runs`,
        `${POLICIES}/${RELEASE}-control`,
      ].map(async (path) => (await plane.api("GET", path)).spec),
    );
    expect([selects(api.selector, labels), selects(gateway.selector, labels)]).toEqual([true, true]);
    expect(gateway.ports.map(({ port, targetPort }) => [port, targetPort])).toEqual([
      [gateway_port, gateway_port],
      [probe_port, probe_port],
    ]);
    expect(runs).toEqual({
      podSelector: expect.anything(),
      policyTypes: ["Ingress", "Egress"],
      egress: [{ to: [{ podSelector: { matchLabels: api.selector } }], ports: [{ protocol: "TCP", port: 7401 }] }],
    });
    expect(selects(runs.podSelector.matchLabels, labels)).toBe(false);
    // Were the probe's port closed here, the probe would pass without the policy of runs.
    expect(control.ingress).toEqual([{ ports: expect.arrayContaining([{ protocol: "TCP", port: probe_port }]) }]);
  });
});

test("the Role reads no Secret, changes no policy, and does nothing in another namespace", async () => {
  const may = async (line, namespace = NAMESPACE) => {
    const [verb, path, name] = line.split(" ");
    const [type, subresource] = path.split("/");
    const [resource, group] = type.split(":");
    const spec = {
      user: `system:serviceaccount:${NAMESPACE}:${template.spec.serviceAccountName}`,
      groups: ["system:authenticated", "system:serviceaccounts", `system:serviceaccounts:${NAMESPACE}`],
      resourceAttributes: { namespace, verb, group, resource, subresource, name },
    };
    return (await plane.api("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", { spec })).status.allowed;
  };
  for (const line of [
    ...["create", "get", "list", "watch", "delete"].map((verb) => `${verb} pods`),
    ...["create", "get"].map((verb) => `${verb} pods/exec`),
    ...["create", "get", "delete"].map((verb) => `${verb} persistentvolumeclaims`),
    `get services ${config.kubernetes.gateway_service}`,
  ]) {
    expect([await may(line), await may(line, "other"), await may(line, "")], line).toEqual([true, false, false]);
  }
  for (const line of [
    ...["get", "list", "watch"].map((verb) => `${verb} secrets`),
    ...["create", "patch", "delete"].map((verb) => `${verb} networkpolicies:networking.k8s.io`),
    "create rolebindings:rbac.authorization.k8s.io",
    "create serviceaccounts/token",
    "patch namespaces",
    "patch pods",
    "get configmaps",
    `get services ${RELEASE}`,
  ]) {
    expect(await may(line), line).toBe(false);
  }
});

test("doctor passes under the chart's Role, and names what another account or namespace lacks", async () => {
  const diagnose = async (namespace, account, options = {}) => {
    const own = { ...config, image_registry: undefined, kubernetes: { ...config.kubernetes, namespace } };
    const context = { config: own, layout: dataDirLayout(join(plane.folder, "doctor")), log: pino({ enabled: false }) };
    const kubeconfig = await plane.serviceAccountKubeconfig(namespace, account, options);
    const cluster = connectCluster({ ...context, kubeconfig });
    const executor = createKubernetesExecutor(context, cluster, undefined);
    onTestFinished(() => void [executor.close(), cluster.close()]);
    // The probe needs a node.
    const parts = { executor: { ...executor, async probeContainment() {} }, steps: { async ping() {} } };
    const findings = await diagnoseCluster({ config: own, cluster, ...parts });
    return Object.fromEntries(findings.map(({ check, status, message }) => [check, `${status} ${message}`]));
  };
  expect(await diagnose(NAMESPACE, RELEASE)).toMatchObject({
    cluster: expect.stringMatching(/^ok Kubernetes v1\.\d+.* agents/),
    rights: expect.stringMatching(/^ok/),
    admission: expect.stringMatching(/^ok/),
    "gateway service": expect.stringMatching(/^ok Runs connect to 10\.96\..* 7401/),
  });
  const rules = [
    { apiGroups: [""], resources: ["pods", "persistentvolumeclaims", "services"], verbs: ["get", "list"] },
  ];
  expect(await diagnose("other", "reader", { rules })).toMatchObject({
    rights: expect.stringMatching(/^failed The launcher may not create pods, watch pods, .*get pods\/exec/),
    admission: expect.stringMatching(/^failed .*forbidden/),
    "gateway service": expect.stringMatching(/^failed .*box-gateway/),
    "network policy": expect.stringMatching(/^skipped/),
  });
});

describe("under the chart's service account", () => {
  const task = { user: "owner", handle: "brisk-otter-7f3a", services: [], env: {}, timeoutMs: 60_000 };
  const launch = { argv: ["agent"], env: {}, homeFiles: { ".settings": "" }, sessionDir: ".sessions" };
  const agent = { ...task, kind: "agent", agent: "claude", launch, model: "coder", token: "t", firstRun: "0" };
  const check = { ...task, kind: "check", command: "npm test" };
  const environment = { toolchains: [{ tool: "node", id: "1" }], project: "2", env: {}, path: [] };
  const run = { run: "0".repeat(12), helperImage: VALUES.images.helper };
  const placed = {
    runtime_class: "gvisor",
    priority_class: "agents",
    seccomp_profile: "agentbox/sandbox.json",
    node_selector: { pool: "agents" },
    tolerations: [{ key: "agents", operator: "Exists" }],
  };
  const log = pino({ level: "silent" });
  let cluster;
  let policy;

  /** The chart's config, with a digest for each image. */
  function configWith(kubernetes) {
    const tags = Object.values(builtInImageRecipes(config)).map(({ tag }) => tag);
    tags.push(customImagePushTag(config, config.images.ruby));
    const image_digests = Object.fromEntries(tags.map((tag) => [tag, DIGEST]));
    return { ...config, image_digests, kubernetes: { ...config.kubernetes, ...kubernetes } };
  }

  /** It is closed at once, since it would delete the pods of runs that it has no record of. */
  function executorWith(kubernetes = {}) {
    const context = { config: configWith(kubernetes), layout: dataDirLayout(join(plane.folder, "data")), log };
    const executor = createKubernetesExecutor(context, cluster, {});
    executor.close();
    return executor;
  }

  beforeAll(async () => {
    const runtime = { metadata: { name: "gvisor" }, handler: "runsc" };
    await plane.api("POST", "/apis/node.k8s.io/v1/runtimeclasses", runtime);
    await plane.api("POST", "/apis/scheduling.k8s.io/v1/priorityclasses", { metadata: { name: "agents" }, value: 1 });
    policy = (await plane.api("GET", `${POLICIES}/${RELEASE}-runs`)).spec;
    const kubeconfig = await plane.serviceAccountKubeconfig(NAMESPACE, template.spec.serviceAccountName);
    cluster = connectCluster({ config, log, kubeconfig });
    await cluster.pods.synced();
  });
  afterAll(() => cluster?.close());

  const podOf = (spec, kubernetes = {}) => executorWith(kubernetes).samplePod(spec);
  test.each([
    ["an agent", () => podOf(agent), "prepare helper sandbox"],
    ["a read-only agent", () => podOf({ ...agent, readOnly: true, environment }), "prepare helper sandbox"],
    ["an agent with its own image", () => podOf({ ...agent, agent: "own" }), "prepare tools helper sandbox"],
    ["a check", () => podOf({ ...check, environment }), "prepare helper sandbox"],
    ["a check on another base image", () => podOf({ ...check, image: "ruby" }), "prepare tools helper sandbox"],
    [
      "an agent with services",
      () => podOf({ ...agent, services: ["postgres", "queue"] }),
      "prepare tools helper service-0 service-1 sandbox",
    ],
    ["a set-up", () => podOf({ ...task, kind: "setup", install: { steps: [] } }), "prepare helper sandbox"],
    [
      "a toolchain's install",
      () => podOf({ ...task, kind: "setup", install: { toolchain: { tool: "node", versions: ["22"] } } }),
      "prepare helper sandbox",
    ],
    ["a run's files", () => volumeAccessPodManifest(config, run), "helper"],
    ["doctor's probe", () => probePodManifest(config, run), "helper"],
  ])("the pod of %s is created, has no token, and is under the policy", async (_kind, makePod, containers) => {
    const pod = makePod();
    await cluster.createPod(pod);
    const { metadata, spec } = await plane.api("GET", `${CORE}/pods/${pod.metadata.name}`);
    await cluster.deletePod(metadata.name, 0);
    await expect.poll(() => cluster.pods.get(metadata.name), { timeout: 30_000 }).toBeUndefined();

    expect([...(spec.initContainers ?? []), ...spec.containers].map(({ name }) => name).join(" ")).toBe(containers);
    expect(spec.securityContext.runAsUser).toBe(64_000);
    expect(spec.serviceAccountName).not.toBe(template.spec.serviceAccountName);
    expect(spec.volumes.filter((volume) => !volume.emptyDir && !volume.persistentVolumeClaim)).toEqual([]);
    expect(selects(policy.podSelector.matchLabels, metadata.labels)).toBe(true);
    expect(selects(policy.egress[0].to[0].podSelector.matchLabels, metadata.labels)).toBe(false);
  });

  test("a pod keeps its runtime class, its seccomp profile and its placement", async () => {
    const pod = podOf(agent, placed);
    await cluster.createPod(pod);
    expect((await plane.api("GET", `${CORE}/pods/${pod.metadata.name}`)).spec).toMatchObject({
      runtimeClassName: "gvisor",
      priority: 1,
      securityContext: { seccompProfile: { type: "Localhost", localhostProfile: "agentbox/sandbox.json" } },
      nodeSelector: placed.node_selector,
      tolerations: expect.arrayContaining(placed.tolerations),
      imagePullSecrets: [{ name: "pull" }],
    });
    await cluster.deletePod(pod.metadata.name, 0);
  });

  test("a pod that is not restricted is refused", async () => {
    const pod = podOf(check);
    pod.spec.securityContext.seccompProfile = { type: "Unconfined" };
    await expect(cluster.createPod(pod, { dryRun: true })).rejects.toThrow(/violates PodSecurity/);
  });

  test("a run's claim is created and deleted, and the gateway's address is read", async () => {
    const claim = executorWith({ storage_class: "fast" }).sampleClaim();
    await cluster.createClaim(claim);
    expect(await cluster.hasClaim(claim.metadata.name)).toBe(true);
    await cluster.deleteClaim(claim.metadata.name);
    expect(await cluster.hasClaim(claim.metadata.name)).toBe(false);
    expect(await cluster.readServiceAddress(config.kubernetes.gateway_service)).toMatch(/^10\.96\./);
  });
});

test("the vLLM example is accepted, and admits the control pod", async () => {
  const objects = parseAllDocuments(VLLM).map((document) => document.toJS());
  for (const object of objects) {
    const root = object.apiVersion === "v1" ? "/api" : "/apis";
    const plural = `${object.kind.toLowerCase().replace(/y$/, "ie")}s`;
    const path = `${root}/${object.apiVersion}/namespaces/${NAMESPACE}/${plural}?dryRun=All&fieldValidation=Strict`;
    await plane.api("POST", path, object);
  }
  const specOf = (kind) => objects.find((object) => object.kind === kind).spec;
  await tryPod(specOf("Deployment").template);
  expect(selects(specOf("NetworkPolicy").ingress[0].from[0].podSelector.matchLabels, template.metadata.labels)).toBe(
    true,
  );
});

describe("the values", () => {
  test("offer every key of the config that the chart does not set and a cluster can have", () => {
    const offered = JSON.parse(fs.readFileSync(join(CHART, "values.schema.json"), "utf8")).properties.config;
    const keysOf = (shape, ...others) => [...Object.keys(shape), ...others].sort();
    expect(
      keysOf(
        offered.properties,
        "data_dir",
        "executor",
        "repos_root",
        "python_env_roots",
        "skills_dir",
        "owner",
        "gpus",
      ),
    ).toEqual(keysOf(configFileSchema.shape));
    expect(keysOf(offered.properties.kubernetes.properties, "namespace", "instance", "gateway_service")).toEqual(
      keysOf(kubernetesSchema.shape),
    );
    expect(parse(fs.readFileSync(join(CHART, "Chart.yaml"), "utf8"))).toMatchObject({ appVersion: VERSION });
  });

  test("are refused with the place of each mistake", async () => {
    const mistakes = {
      ...VALUES,
      keySecret: "keys",
      config: { ...VALUES.config, data_dir: "/data", kubernetes: { gateway_port: 80, requests: { cpu: 2 } } },
      api: { hosts: ["https://box.example.org", "box.example.org:8787"], service: { type: "Ingress" } },
      state: { size: "100GiB" },
    };
    const { stderr } = await helm(["template", RELEASE, CHART], mistakes).catch((error) => error);
    for (const place of [
      "'keySecret' not allowed",
      "'data_dir' not allowed",
      "/config/kubernetes/gateway_port",
      "'cpu' not allowed",
      "/api/hosts/0",
      "/api/hosts/1",
      "/api/service/type",
      "/state/size",
    ]) {
      expect(stderr).toContain(place);
    }
  });

  test.each([
    ["config.image_registry=", /agentbox images push/],
    ["config.default_model=", /default_model is required with several models/],
    ["config.kubernetes.probe_port=7401", /must differ/],
  ])("are refused with --set %s", async (setting, message) => {
    await expect(helm(["template", RELEASE, CHART, "--set", setting])).rejects.toThrow(message);
  });
});

describe("the release", () => {
  test("keeps its pod and certificate through an upgrade that changes nothing", async () => {
    const before = await readTlsSecret();
    await helm(["upgrade", RELEASE, CHART]);
    expect([await readTlsSecret(), await readTemplate()]).toEqual([before, template]);
  });

  test("restarts for a new config, and has the same authority sign a new name", async () => {
    const before = await readTlsSecret();
    await helm(["upgrade", RELEASE, CHART, "--set", "config.limits.max_agents=99,api.hosts[2]=new.example.org"]);
    const { annotations } = (await readTemplate()).metadata;
    for (const key of ["agentbox/config", "agentbox/certificate-names"]) {
      expect(annotations[key]).not.toBe(template.metadata.annotations[key]);
    }

    const after = await readTlsSecret();
    const file = join(plane.folder, "api.pem");
    fs.writeFileSync(file, after["tls.crt"] + after["tls.key"]);
    const { leaf } = readListenerCertificate({ cert: file, key: file });
    expect(after["ca.crt"]).toBe(before["ca.crt"]);
    expect(leaf.verify(new X509Certificate(before["ca.crt"]).publicKey)).toBe(true);
    for (const name of ["new.example.org", "box.example.org", "localhost"]) expect(leaf.checkHost(name)).toBe(name);
    expect(leaf.checkIP("192.0.2.7")).toBe("192.0.2.7");
  });

  test("leaves the state and the policy of runs when it is uninstalled, and takes them back", async () => {
    const readKept = async () => {
      const lists = await Promise.all([`${CORE}/persistentvolumeclaims`, POLICIES].map((at) => plane.api("GET", at)));
      return Object.fromEntries(
        lists.flatMap(({ items }) => items.map(({ metadata }) => [metadata.name, metadata.uid])),
      );
    };
    await plane.helm(["uninstall", RELEASE, "--namespace", NAMESPACE]);
    const kept = await readKept();
    expect(Object.keys(kept)).toEqual([`${RELEASE}-state`, `${RELEASE}-runs`]);

    await helm(["install", RELEASE, CHART, "--set", "api.tlsSecret=mine,keysSecret=,api.service.type=NodePort"]);
    expect(await readKept()).toMatchObject(kept);
    const { spec } = await tryPod(await readTemplate());
    expect(spec.volumes.flatMap(({ secret }) => secret?.secretName ?? [])).toEqual(["mine"]);
  });
});
