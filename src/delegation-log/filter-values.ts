import type { LogStats } from "../contract/public/log-api.js";
import type { RunSummary } from "../contract/public/results.js";
import type { TaskLine } from "./parse-line.js";

const MAX_NAMES = 2000;

type Lists = NonNullable<LogStats["names"]>;

/** Collects the models, agents, repositories and users in the log, which the dashboard offers as filters. */
export class FilterValueCollector {
  readonly #seen: Record<keyof Lists, Set<string>> = {
    model: new Set(),
    agent: new Set(),
    repo: new Set(),
    user: new Set(),
  };

  add({ repo, user }: TaskLine, runs: RunSummary[]): void {
    this.#note("repo", repo);
    this.#note("user", user);
    for (const { model, agent } of runs) {
      this.#note("model", model);
      this.#note("agent", agent);
    }
  }

  lists(): Lists {
    const sorted = (field: keyof Lists): string[] => [...this.#seen[field]].sort();
    return { model: sorted("model"), agent: sorted("agent"), repo: sorted("repo"), user: sorted("user") };
  }

  #note(field: keyof Lists, name: string): void {
    if (this.#seen[field].size < MAX_NAMES) this.#seen[field].add(name);
  }
}
