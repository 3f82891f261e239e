export const KIB = 1024;
export const MIB = 1024 * KIB;
export const GIB = 1024 * MIB;

const MS_PER_UNIT = { ms: 1, s: 1000, m: 60_000, h: 3_600_000, d: 86_400_000 } as const;
const BYTES_PER_PREFIX = { "": 1, k: KIB, m: MIB, g: GIB, t: 1024 * GIB } as const;

/** The longest delay that `setTimeout` takes; a longer one fires at once. */
export const MAX_TIMER_MS = 2 ** 31 - 1;

/** Reads `45s`, `20m`, `1h30m` or `0` as milliseconds. */
export function parseDurationMs(text: string): number | undefined {
  const compact = text.trim();
  if (compact === "0") return 0;
  if (!/^(\d{1,12}(\.\d{1,6})? ?(ms|[smhd]) ?){1,4}$/.test(compact)) return undefined;
  let total = 0;
  for (const [, amount, unit] of compact.matchAll(/([\d.]+) ?(ms|[smhd])/g)) {
    total += Number(amount) * MS_PER_UNIT[unit as keyof typeof MS_PER_UNIT];
  }
  return Math.ceil(total);
}

/** The CLI and the config read a plain number as minutes; this gives it its unit. */
export function addDefaultMinutesUnit(value: string | number): string {
  const text = String(value).trim();
  return /^\d+(\.\d+)?$/.test(text) ? `${text}m` : text;
}

export function formatDuration(ms: number): string {
  for (const unit of ["h", "m"] as const) {
    if (ms > 0 && ms % MS_PER_UNIT[unit] === 0) return `${ms / MS_PER_UNIT[unit]}${unit}`;
  }
  return `${Math.round(ms / 100) / 10}s`;
}

/** Reads `512MiB`, `512Mi`, `8g` or a byte count. Every prefix is binary, as in Docker. */
export function parseBytes(value: string | number): number | undefined {
  const match = /^(\d+(?:\.\d+)?) ?(?:([kmgt])i?)?b?$/i.exec(String(value).trim());
  if (!match) return undefined;
  const prefix = (match[2] ?? "").toLowerCase() as keyof typeof BYTES_PER_PREFIX;
  return Math.round(Number(match[1]) * BYTES_PER_PREFIX[prefix]);
}

export function formatBytes(bytes: number): string {
  for (const [unit, size] of Object.entries({ GiB: GIB, MiB: MIB, KiB: KIB })) {
    if (bytes >= size) return `${Math.round((bytes / size) * 10) / 10} ${unit}`;
  }
  return `${bytes} bytes`;
}

/** A share as a whole percentage, which is 0 only for none and 100 only for all. */
export function wholePercent(share: number): number {
  const rounded = Math.round(share * 100);
  return share > 0 && share < 1 ? Math.min(99, Math.max(1, rounded)) : rounded;
}
