import { AgentboxError } from "../contract/errors.js";
import { type GatewayApi, gatewayApi } from "../contract/internal/gateway-api.js";
import { createRpcServer, type Handlers } from "../rpc/server.js";
import type { Service, ServiceContext } from "../service/service.js";
import { examineRegistries } from "./proxy/examine.js";
import { Proxies } from "./proxy/proxies.js";
import { DayBook } from "./runs/day-book.js";
import { Registry } from "./runs/registry.js";
import { examineModel } from "./upstreams/examine.js";
import { Bridge } from "./upstreams/index.js";
import { ollamaHandlers } from "./upstreams/ollama/handlers.js";
import { probeModel } from "./upstreams/probe.js";

async function done(work: Promise<void> | void): Promise<Record<string, never>> {
  await work;
  return {};
}

/** The process that holds the provider keys: a metered socket for each run, and the API that opens and closes them. */
export async function createGateway(context: ServiceContext): Promise<Service> {
  const bridge = new Bridge(context.config);
  const days = new DayBook(context);
  const registry = new Registry(context, bridge, days);
  const proxies = new Proxies(context);
  await proxies.recover();
  await registry.recover();
  const handlers: Handlers<GatewayApi> = {
    check_model: ({ model, user, prompt_tokens }) => {
      if (user) days.check(user, model, prompt_tokens);
      return done(bridge.backend(model).check());
    },
    check_daily_caps: ({ model, user, prompt_tokens }) => {
      days.check(user, model, prompt_tokens);
      return Promise.resolve({});
    },
    examine_model: async ({ model }) => ({ findings: await examineModel(bridge, model) }),
    probe_model: ({ model }) => probeModel(bridge, model),
    ...ollamaHandlers(context.config, bridge),
    examine_registries: () => ({ findings: examineRegistries(context.config) }),
    open_proxy: ({ run, user }) => {
      // An agent must never find the proxy where its model socket was.
      if (registry.hasSocket(run)) throw new AgentboxError("wrong_state", `Run ${run} has a model socket.`);
      return done(proxies.open(run, user));
    },
    close_proxy: ({ run }) => proxies.close(run),
    list_proxies: async () => ({ runs: await proxies.sweep() }),
    open_run: (grant) => done(proxies.close(grant.run).then(() => registry.openRun(grant))),
    read_meter: (ref) => registry.readMeter(ref),
    close_run: (ref) => registry.closeRun(ref),
    list_invocations: () => ({ invocations: registry.invocations() }),
    forget_invocation: ({ invocation }) => done(registry.forgetInvocation(invocation)),
  };
  return {
    app: createRpcServer(gatewayApi, handlers, { log: context.log }),
    close: async (): Promise<void> => {
      proxies.stop();
      await registry.close();
      await bridge.close();
    },
  };
}
