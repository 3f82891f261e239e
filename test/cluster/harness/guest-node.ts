// Makes a booted guest the one node of a control plane that runs on the host's loopback.
import * as fs from "node:fs";
import type { Guest } from "../../hosts/harness/guest.js";
import { eventually } from "../../hosts/harness/host.js";
import { freePort } from "../../support/http.js";
import { PAUSE_IMAGE } from "./guest-images.js";
import { REGISTRY_PORT } from "./guest-registry.js";

/** The API server reaches the kubelet under the node's name, and so through a forwarded port. */
export const NODE_NAME = "localhost";
export const NODE_ADDRESS = "10.0.2.15";
/**
 * Where pods reach the host's servers: a network namespace in the guest, which stands for another machine. The node's
 * own address would not do, since NetworkPolicy does not apply between a pod and its node.
 */
export const OUTSIDE_ADDRESS = "10.0.3.2";
export const SERVICE_CIDR = "10.96.0.0/16";
/** Pods are told to ask here. No CoreDNS runs. */
export const DNS_ADDRESS = "10.96.0.10";
export const PROGRAMS_DIR = "/opt/node";
const POD_CIDR = "10.244.0.0/16";
const ENFORCER_UNIT = "kube-network-policies";
const ACCOUNT_DIR = "/var/run/secrets/kubernetes.io/serviceaccount";

const CONTAINERD_CONFIG = `version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "${PAUSE_IMAGE}"
  stats_collect_period = 600
  cni = { bin_dir = "${PROGRAMS_DIR}", conf_dir = "/etc/cni/net.d" }
`;

const POD_NETWORK = {
  cniVersion: "0.4.0",
  name: "pods",
  plugins: [{ type: "ptp", ipam: { type: "host-local", subnet: POD_CIDR, routes: [{ dst: "0.0.0.0/0" }] } }],
};

const kubeletConfig = (port: number) => ({
  apiVersion: "kubelet.config.k8s.io/v1beta1",
  kind: "KubeletConfiguration",
  port,
  authentication: { x509: { clientCAFile: `${ACCOUNT_DIR}/ca.crt` } },
  clusterDNS: [DNS_ADDRESS],
  clusterDomain: "cluster.local",
  cgroupDriver: "cgroupfs",
  podPidsLimit: 4096,
  // For emulation's sake.
  runtimeRequestTimeout: "15m",
  nodeStatusUpdateFrequency: "1m",
  nodeLeaseDurationSeconds: 240,
  syncFrequency: "5m",
  volumeStatsAggPeriod: "30m",
  containerLogMonitorInterval: "10m",
});

const NETWORK_SCRIPT = `sysctl -q net.ipv4.ip_forward=1
  ip netns add outside
  ip link add outside type veth peer name eth0 netns outside
  ip address add 10.0.3.1/24 dev outside
  ip link set outside up
  ip -netns outside address add ${OUTSIDE_ADDRESS}/24 dev eth0
  ip -netns outside link set eth0 up
  ip -netns outside route add default via 10.0.3.1
  ip route add ${SERVICE_CIDR} dev outside src ${NODE_ADDRESS}`;

/** A server on the host's loopback answers pods at `port` of `OUTSIDE_ADDRESS`, in place of any earlier one. */
export async function offerToPods(guest: Guest, hostPort: number | string, port = hostPort): Promise<void> {
  await guest.reachHostPort(hostPort);
  await guest.tryRun(`systemctl stop outside-${port}.{socket,service}`);
  await guest.run(`systemd-run --collect --unit=outside-${port} --socket-property=NetworkNamespacePath=/run/netns/outside \\
    --socket-property=ListenStream=${OUTSIDE_ADDRESS}:${port} /usr/lib/systemd/systemd-socket-proxyd 127.0.0.1:${hostPort}`);
}

/** Go's runtime sleeps for 20 µs at a time, and under emulation each of those timers costs more than that. */
const GO_SETTINGS = "[Service]\nTimerSlackNSec=5ms\nEnvironment=GOGC=800\n";
const unitFile = (command: string, settings = "") => `${GO_SETTINGS}ExecStart=${command}\nRestart=always\n${settings}`;

/** The enforcer takes its rules away at a SIGINT, and the cluster then has policies that nothing enforces. */
export async function enforceNetworkPolicy(guest: Guest, isOn: boolean): Promise<void> {
  await guest.run(`systemctl ${isOn ? "start" : "stop"} ${ENFORCER_UNIT}`);
  if (!isOn) return;
  const hasOpenedQueue = "grep -q . /proc/net/netfilter/nfnetlink_queue";
  await eventually("the enforcer", async () => (await guest.tryRun(hasOpenedQueue)).code === 0);
}

async function enforcerToken(plane): Promise<string> {
  const rules = [
    { apiGroups: [""], resources: ["pods", "namespaces"], verbs: ["list", "watch"] },
    { apiGroups: ["networking.k8s.io"], resources: ["networkpolicies"], verbs: ["list", "watch"] },
  ];
  const [metadata, rbac] = [{ name: ENFORCER_UNIT }, "/apis/rbac.authorization.k8s.io/v1"];
  const subjects = [{ kind: "ServiceAccount", namespace: "kube-system", ...metadata }];
  const roleRef = { kind: "ClusterRole", ...metadata };
  await plane.api("POST", `${rbac}/clusterroles`, { metadata, rules });
  await plane.api("POST", `${rbac}/clusterrolebindings`, { metadata, subjects, roleRef });
  await plane.api("POST", "/api/v1/namespaces/kube-system/serviceaccounts", { metadata });
  return plane.kubectl(["create", "token", ENFORCER_UNIT, "--namespace=kube-system", "--duration=240h"]);
}

export async function joinNode(guest: Guest, plane): Promise<void> {
  const kubeletPort = await freePort();
  const login = async (user, groups = []) => fs.readFileSync(await plane.userKubeconfig(user, groups), "utf8");
  const name = `--hostname-override=${NODE_NAME}`;
  const files = {
    "/etc/containerd/config.toml": CONTAINERD_CONFIG,
    "/etc/systemd/system/containerd.service.d/go.conf": GO_SETTINGS,
    "/etc/cni/net.d/pods.conflist": JSON.stringify(POD_NETWORK),
    "/etc/kubernetes/kubelet.json": JSON.stringify(kubeletConfig(kubeletPort)),
    "/etc/kubernetes/kubelet.conf": await login(`system:node:${NODE_NAME}`, ["system:nodes"]),
    "/etc/kubernetes/kube-proxy.conf": await login("system:kube-proxy"),
    [`${ACCOUNT_DIR}/ca.crt`]: plane.authority.cert,
    [`${ACCOUNT_DIR}/token`]: (await enforcerToken(plane)).trim(),
    "/etc/systemd/system/kubelet.service": unitFile(
      `${PROGRAMS_DIR}/kubelet ${name} --node-ip=${NODE_ADDRESS} --housekeeping-interval=2m ` +
        "--config=/etc/kubernetes/kubelet.json --kubeconfig=/etc/kubernetes/kubelet.conf",
    ),
    "/etc/systemd/system/kube-proxy.service": unitFile(
      `${PROGRAMS_DIR}/kube-proxy ${name} --cluster-cidr=${POD_CIDR} --kubeconfig=/etc/kubernetes/kube-proxy.conf`,
    ),
    [`/etc/systemd/system/${ENFORCER_UNIT}.service`]: unitFile(
      `${PROGRAMS_DIR}/kube-network-policies ${name} --netfilter-bug-1766-fix=false`,
      `Environment=KUBERNETES_SERVICE_HOST=127.0.0.1 KUBERNETES_SERVICE_PORT=${plane.port}\nKillSignal=SIGINT\n`,
    ),
  };
  for (const [path, text] of Object.entries(files)) await guest.writeFile(path, text);
  await guest.run(NETWORK_SCRIPT);
  await offerToPods(guest, plane.port);
  await guest.reachHostPort(REGISTRY_PORT);
  await guest.reachGuestPort(kubeletPort, { hostPort: kubeletPort });
  await guest.run("systemctl daemon-reload; systemctl restart containerd; systemctl start kubelet kube-proxy");
  await enforceNetworkPolicy(guest, true);
  await eventually("the node to be ready", async () => {
    const [node] = (await plane.api("GET", "/api/v1/nodes")).items;
    return node?.status.conditions.some(({ type, status }) => type === "Ready" && status === "True");
  });
}
