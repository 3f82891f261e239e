/** The target for ten times a work that has no fixed part. Exactly linear would miss 10 in every other run. */
export const LINEAR_AT_MOST = 13;

/** When the collector runs moves a peak by about this much, whatever the work. */
const SLACK_MIB = 16;

/** The rises in memory for the usual work and for ten times as much. */
export function memoryFigures(label, usualMib, tenfoldMib) {
  const atMost = Math.round(10 * usualMib + SLACK_MIB);
  return [
    { name: `${label}: rise in memory, usual`, value: usualMib, unit: "MiB" },
    { name: `${label}: rise in memory, tenfold`, value: tenfoldMib, unit: "MiB", atMost },
  ];
}
