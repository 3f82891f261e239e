/** Every reasoning effort, from the lowest to the highest. */
export const EFFORTS = ["none", "minimal", "low", "medium", "high", "xhigh", "max"] as const;
export type Effort = (typeof EFFORTS)[number];

export function isEffort(value: unknown): value is Effort {
  return EFFORTS.includes(value as Effort);
}

export function effortRange(lowest: Effort, highest: Effort): Effort[] {
  return EFFORTS.slice(EFFORTS.indexOf(lowest), EFFORTS.indexOf(highest) + 1);
}

/**
 * The offered effort that is nearest to the one asked for; of two as near, the lower, which costs less. Asking for any
 * reasoning never gives `none` while there is another. Undefined if nothing is offered, or `asked` is not an effort.
 */
export function nearestEffort(asked: unknown, offered: readonly string[]): Effort | undefined {
  if (!isEffort(asked)) return undefined;
  const distance = (effort: Effort): number =>
    effort === "none" && asked !== "none" ? EFFORTS.length : Math.abs(EFFORTS.indexOf(effort) - EFFORTS.indexOf(asked));
  return EFFORTS.filter((effort) => offered.includes(effort)).sort((a, b) => distance(a) - distance(b))[0];
}
