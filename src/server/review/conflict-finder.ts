import type { ResolvedRepository } from "../../contract/internal/launcher-api.js";
import { BoundedMap } from "../../util/bounded-map.js";
import type { LauncherClient } from "../rpc-clients.js";

const MAX_REMEMBERED = 200;

/** Finds the pairs of commits that conflict. Their answer never changes, and a page that is open asks again and again. */
export class ConflictFinder {
  readonly #launcher: LauncherClient;
  readonly #answers = new BoundedMap<string, Promise<[number, number][]>>(MAX_REMEMBERED);

  constructor(launcher: LauncherClient) {
    this.#launcher = launcher;
  }

  /** The search goes on if its caller leaves, so that the next one gets its answer. */
  findPairs(user: string, repository: ResolvedRepository, commits: string[]): Promise<[number, number][]> {
    const key = JSON.stringify([user, repository.common_dir, commits]);
    const ask = async (): Promise<[number, number][]> =>
      (await this.#launcher("find_conflicts", { user, repository, commits })).pairs;
    const answer = this.#answers.get(key) ?? ask();
    this.#answers.set(key, answer);
    answer.catch(() => this.#answers.delete(key));
    return answer;
  }
}
