import type { ServiceName } from "../../config/data-dir-layout.js";
import type { Environment } from "../../config/locate.js";

const FOR_ALL = /^((DOCKER|XDG|LC)_\w+|AGENTBOX_(?!API_TOKEN$)\w+|PATH|HOME|TMPDIR|TZ|LANG)$/;
/** What it takes to reach a provider from behind a proxy. */
const FOR_NETWORK = /^((HTTPS?|ALL|NO)_PROXY|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR))$/i;

/** A process's environment, from an allow-list. Provider keys reach the gateway alone, whatever they are named. */
export function filterEnvForProcess(service: ServiceName, keyVariables: string[], env: Environment): Environment {
  const isGateway = service === "gateway";
  const allowed = (name: string): boolean =>
    keyVariables.includes(name) ? isGateway : FOR_ALL.test(name) || (isGateway && FOR_NETWORK.test(name));
  return Object.fromEntries(Object.entries(env).filter(([name]) => allowed(name)));
}
