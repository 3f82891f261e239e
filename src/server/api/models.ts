import type { ModelInfo, ModelList } from "../../contract/results.js";
import type { ServerContext } from "../context.js";

export function listModels({ config, scheduler }: ServerContext): ModelList {
  const models = Object.entries(config.models).map(([name, model]): [string, ModelInfo] => {
    const { used, queued } = scheduler.load(name);
    const info = {
      description: model.description,
      backend: model.backend,
      state: model.backend === "script" ? "ready" : "remote",
      slots: { used, total: model.max_agents },
      queue: queued,
      token_budget: model.token_budget,
      context_window: model.context_window,
      price: model.price,
      daily_cap: model.daily_cap,
    };
    return [name, info];
  });
  return { default: config.default_model, models: Object.fromEntries(models) };
}
