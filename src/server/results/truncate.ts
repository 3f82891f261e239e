import { jsonLength } from "../../util/json.js";

/** The largest count up to `most` that `fits` accepts, given that it accepts every smaller one. */
function largest(most: number, fits: (count: number) => boolean): number {
  if (fits(most)) return most;
  let [low, high] = [0, most];
  while (high - low > 1) {
    const middle = (low + high) >> 1;
    if (fits(middle)) low = middle;
    else high = middle;
  }
  return low;
}

/** The start or the end of a text, as much as fits in `maxChars` of JSON, with no character cut in two. */
export function truncateText(text: string, maxChars: number, keep: "head" | "tail"): string {
  const part = (count: number): string =>
    keep === "head"
      ? text.slice(0, count).replace(/[\ud800-\udbff]$/, "")
      : text.slice(text.length - count).replace(/^[\udc00-\udfff]/, "");
  return part(
    largest(Math.min(text.length, Math.max(0, Math.floor(maxChars))), (count) => jsonLength(part(count)) <= maxChars),
  );
}

/** The first items of a list, as many as fit in `maxChars` of JSON. */
export function truncateList<T>(items: T[], maxChars: number): T[] {
  return items.slice(
    0,
    largest(items.length, (count) => jsonLength(items.slice(0, count)) <= maxChars),
  );
}
