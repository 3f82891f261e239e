import { Gauge, type Registry } from "prom-client";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import type { Config } from "../../config/schema.js";
import { PHASES } from "../../contract/public/results.js";
import { isDraining } from "../maintenance/drain.js";
import { listRunningTasks } from "../results/task-runs.js";
import type { Scheduler } from "../scheduler/scheduler.js";
import type { Store } from "../store/store.js";

export interface MetricsSources {
  config: Config;
  layout: DataDirLayout;
  store: Store;
  scheduler: Scheduler;
}

type Sample = [labels: Record<string, string>, value: number];

/** Registers the gauges of current work. They are reset on each scrape, so that a removed model disappears. */
export function registerStateMetrics(registry: Registry, { config, layout, scheduler, store }: MetricsSources): void {
  const gauge = (name: string, help: string, labelNames: string[], samples: () => Sample[]): void => {
    const made: Gauge = new Gauge({
      name,
      help,
      labelNames,
      registers: [registry],
      collect: (): void => {
        made.reset();
        for (const [labels, value] of samples()) made.set(labels, value);
      },
    });
  };
  const single = (name: string, help: string, read: () => number): void => gauge(name, help, [], () => [[{}, read()]]);
  const perModel = (name: string, help: string, read: (model: string) => number): void =>
    gauge(name, help, ["model"], () => Object.keys(config.models).map((model) => [{ model }, read(model)]));

  gauge("agentbox_tasks_running", "Tasks and checks that have not ended.", ["phase"], () => {
    const phases = listRunningTasks(store).map(({ phase }) => phase);
    const open = PHASES.filter((phase) => phase !== "done");
    return open.map((phase) => [{ phase }, phases.filter((each) => each === phase).length]);
  });
  perModel("agentbox_model_slots", "Runs that a model takes at once.", (name) => config.models[name]?.max_agents ?? 0);
  perModel("agentbox_model_slots_used", "Runs that hold a slot.", (name) => scheduler.load(name).used);
  perModel("agentbox_model_queued", "Runs that wait for a slot.", (name) => scheduler.load(name).queued);
  gauge("agentbox_gpu_held", "1 for the model server that holds a GPU.", ["gpu", "engine", "phase"], () =>
    [...scheduler.modelServers.values()].flatMap(({ id, gpus, phase }) =>
      gpus.map((gpu): Sample => [{ gpu: String(gpu), engine: id, phase }, 1]),
    ),
  );
  single("agentbox_draining", "1 while new work is refused by a drain.", () => Number(isDraining(layout)));
  single("process_resident_memory_bytes", "The server's resident memory.", () => process.memoryUsage.rss());
  single("process_start_time_seconds", "When the server started.", () => performance.timeOrigin / 1000);
}
