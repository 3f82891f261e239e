/** What may be gained between the two samples, however many delegations lie between them. */
const MEMORY_MIB = 12;
/** One more idle workspace may have been cached. */
const DISK_KIB = 512;
/** A workspace or a copy of the repository that stayed among the records would pass this. */
const RETAINED_KIB_EACH = 200;
const IDLE_TOGETHER_MIB = 400;

/** Lists what grew too much between a sample after the warm-up and one at the end. */
export function findLeaks(first, last) {
  const growth = (what, read, allowed) => [what, read(last) - read(first), allowed];
  const retained = RETAINED_KIB_EACH * (last.delegations - first.delegations);
  const figures = [
    ...Object.keys(last.memory_mib).flatMap((name) => [
      growth(`the ${name}'s gain in memory (MiB)`, (at) => at.memory_mib[name], MEMORY_MIB),
      growth(`the ${name}'s gain in open files`, (at) => at.open_files[name], 0),
    ]),
    growth("the gain in disk outside the records (KiB)", (at) => at.disk_kib.other, DISK_KIB),
    growth("the gain in retained records (KiB)", (at) => at.disk_kib.retained, retained),
    ["the number of containers", last.containers, 0],
    ["the number of volumes", last.volumes, 0],
    ["the memory of all three (MiB)", Object.values(last.memory_mib).reduce((a, b) => a + b), IDLE_TOGETHER_MIB],
  ];
  return figures
    .filter(([, value, allowed]) => !(value <= allowed))
    .map(([what, value, allowed]) => `${what} is ${Math.round(value * 10) / 10}, and may be ${allowed}`);
}
