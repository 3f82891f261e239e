/** The most steps in a cycle that is looked for. */
const MAX_CYCLE = 5;
/** How many more steps of a loop are allowed after its warning. */
const STEPS_AFTER_WARNING = 6;
/** A model that falls into one loop after another gets this many warnings. */
const MAX_LOOPS = 16;

/** A cycle is a loop once it has been seen twice and two more steps have followed it: four times for a single call. */
const stepsInLoop = (cycle: number): number => 2 * cycle + 2;

/** `repeating` is for the steps between the warning and the end. */
export type LoopVerdict = "progress" | "warn" | "repeating" | "stuck";

/** Follows the steps of one conversation, each as a digest, and says when they go round in a loop. */
export class RepeatedStepTracker {
  #recent: string[] = [];
  /** For each loop that was warned of, its steps since. A model that leaves a loop and returns to it goes on counting. */
  readonly #warned = new Map<string, number>();

  /** A step without a digest is one that waits. */
  add(digest: string | undefined): LoopVerdict {
    this.#recent = digest === undefined ? [] : [...this.#recent, digest].slice(-stepsInLoop(MAX_CYCLE));
    const loop = this.#findLoop();
    if (loop === undefined) return "progress";
    const since = (this.#warned.get(loop) ?? -1) + 1;
    if (since === 0 && this.#warned.size >= MAX_LOOPS) return "stuck";
    this.#warned.set(loop, since);
    if (since === 0) return "warn";
    return since < STEPS_AFTER_WARNING ? "repeating" : "stuck";
  }

  /** Names the loop by its steps, wherever in the cycle it is. */
  #findLoop(): string | undefined {
    for (let cycle = 1; stepsInLoop(cycle) <= this.#recent.length; cycle++) {
      const steps = this.#recent.slice(-stepsInLoop(cycle));
      if (steps.slice(cycle).every((step, index) => step === steps[index])) return steps.slice(-cycle).sort().join();
    }
    return undefined;
  }
}
