import type { ListedBranch } from "../../contract/public/branches.js";
import { formatCount, pluralize } from "../../util/format-count.js";
import { renderTable } from "./table.js";

function mergeText({ merged, merged_through, gone, needs_fetch, conflicts }: ListedBranch): string {
  if (needs_fetch) return "not fetched";
  if (merged) return `merged${merged_through ? ` in ${merged_through}` : ""}${gone ? ", gone" : ""}`;
  if (gone) return "gone";
  return conflicts === undefined ? "?" : conflicts ? "conflicts" : "clean";
}

function sizeText({ changes }: ListedBranch): string {
  if (!changes) return "-";
  return `${pluralize(changes.files, "file")} +${formatCount(changes.insertions)} -${formatCount(changes.deletions)}`;
}

const COLUMNS: [title: string, of: (branch: ListedBranch) => string][] = [
  ["BRANCH", ({ branch }): string => branch],
  ["VERDICT", ({ verdict, moved }): string => (moved ? `${verdict} (moved)` : verdict)],
  ["MERGE", mergeText],
  ["SIZE", sizeText],
  ["FLAGS", ({ review_flags }): string => review_flags?.join(",") ?? "-"],
  ["REPOSITORY", ({ repo }): string => repo],
  ["LABEL", ({ label, batch_id }): string => label ?? (batch_id ? "(integration)" : "")],
];

export function renderBranchTable(branches: ListedBranch[]): string {
  const hasOneRepository = branches.every(({ repo }) => repo === branches[0]?.repo);
  const columns = COLUMNS.filter(([title]) => !(title === "REPOSITORY" && hasOneRepository));
  return renderTable([columns.map(([title]) => title), ...branches.map((one) => columns.map(([, of]) => of(one)))]);
}
