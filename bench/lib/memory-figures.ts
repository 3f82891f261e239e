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
