import type { BatchTask } from "../../contract/public/batch.js";
import { escapeControls } from "../../util/escape-controls.js";

const MAX_NAME_CHARS = 40;

/** One short line of plain text. */
export function shortenName(text: string): string {
  const chars = [...escapeControls(text.trim().slice(0, 200).replace(/\s+/g, " "))];
  return chars.length > MAX_NAME_CHARS ? `${chars.slice(0, MAX_NAME_CHARS - 1).join("")}…` : chars.join("");
}

export const shortTaskName = ({ label, task, from_issue }: BatchTask): string =>
  shortenName(label ?? task ?? `Issue ${from_issue}`);

export function formatShortNeedsList({ needs = [] }: BatchTask): string {
  const all = [...new Set(needs)];
  const list = shortenName(all.join(", "));
  return list.endsWith("…") && all.length > 1 ? `${list} (${all.length})` : list;
}
