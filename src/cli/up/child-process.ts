import { type ChildProcess, spawn } from "node:child_process";
import type { ServiceName } from "../../config/data-dir-layout.js";
import type { EnvVariables } from "../../config/locate.js";
import { AgentboxError, type ErrorBody, fromErrorBody, toAgentboxError } from "../../contract/errors.js";
import { PACKAGE_ROOT } from "../../util/package-root-and-version.js";

const FOR_ALL = /^((DOCKER|XDG|LC)_\w+|AGENTBOX_(?!API_TOKEN$)\w+|PATH|HOME|TMPDIR|TZ|LANG)$/;
/** What it takes to reach a provider from behind a proxy. */
const FOR_NETWORK = /^((HTTPS?|ALL|NO)_PROXY|NODE_EXTRA_CA_CERTS|SSL_CERT_(FILE|DIR))$/i;

/** A process's environment, from an allow-list. Provider keys reach the gateway alone, whatever they are named. */
export function filterEnvForProcess(service: ServiceName, keyVariables: string[], env: EnvVariables): EnvVariables {
  const isGateway = service === "gateway";
  const allowed = (name: string): boolean =>
    keyVariables.includes(name) ? isGateway : FOR_ALL.test(name) || (isGateway && FOR_NETWORK.test(name));
  return Object.fromEntries(Object.entries(env).filter(([name]) => allowed(name)));
}

/** A child's one message: it is ready, or why it cannot be. */
type StartupMessage<T> = { ready: T } | ErrorBody;

export interface ChildHandle<T> {
  process: ChildProcess;
  /** Rejects with the child's own error, or with `interrupted` if it died without reporting. */
  ready: Promise<T>;
  /** How it ended, as the rest of a sentence. */
  ended: Promise<string>;
}

type ChildOptions = { env?: EnvVariables; log?: number | "ignore" };

/** Starts a Node script in a session of its own, so that only its parent stops it, and in `/`, which always exists. */
export function startChildProcess<T>(name: string, argv: string[], { env, log = 2 }: ChildOptions): ChildHandle<T> {
  const child = spawn(process.execPath, argv, { env, cwd: "/", detached: true, stdio: ["ignore", log, log, "ipc"] });
  const ended = new Promise<string>((resolve) => {
    child.on("error", (error) => child.pid === undefined && resolve(`could not be started (${error.message})`));
    child.once("close", (code, signal) => resolve(signal ? `was ended by ${signal}` : `exited with code ${code}`));
  });
  const ready = new Promise<T>((resolve, reject) => {
    child.once("message", (report: StartupMessage<T>) =>
      "ready" in report ? resolve(report.ready) : reject(fromErrorBody(report)),
    );
    void ended.then((how) => reject(new AgentboxError("interrupted", `The ${name} ${how} before it was ready.`)));
  });
  // Children start in parallel and are awaited one by one, so this may reject before anything awaits it.
  ready.catch(() => {});
  return { process: child, ready, ended };
}

/** Starts one of the three processes. It loads its code, and then waits for `signalChildToListen`. */
export function startServiceProcess(name: ServiceName, configFile: string, options: ChildOptions): ChildHandle<null> {
  const argv = [`${PACKAGE_ROOT}bin/agentbox.js`, "serve", name, "--config", configFile, "--supervised"];
  return startChildProcess(name, argv, options);
}

export function signalChildToListen(child: ChildHandle<null>): Promise<null> {
  child.process.send("listen", () => {});
  return child.ready;
}

/** The child's side: tells the parent how `starting` went, and exits if it failed. */
export async function reportStartupToParent(starting: Promise<unknown>): Promise<void> {
  const send = (report: StartupMessage<unknown>): Promise<unknown> =>
    new Promise((resolve) => process.send?.(report, undefined, {}, resolve));
  try {
    await send({ ready: (await starting) ?? null });
  } catch (thrown) {
    const error = toAgentboxError(thrown);
    await send(error.toJSON());
    process.exit(error.exitCode);
  }
}

/** Calls back once the parent has gone, however it went. */
export function onParentGone(listener: () => void): void {
  if (process.connected) process.once("disconnect", listener);
  else listener();
}
