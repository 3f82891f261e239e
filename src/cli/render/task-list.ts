import type { TaskAndBranchList } from "../../contract/public/branches.js";
import type { DelegationList, ListedCheck } from "../../contract/public/results.js";
import { renderBranchTable } from "./branch-list.js";
import { joinLines, renderWarnings } from "./format.js";
import { renderTable } from "./table.js";

const MAX_COMMAND_CHARS = 60;

type Listed = DelegationList["delegations"][number] | ListedCheck;

function labelText(entry: Listed): string {
  if ("agent" in entry) return entry.label ?? "";
  const chars = [...(entry.command ?? "")];
  return chars.length > MAX_COMMAND_CHARS ? `${chars.slice(0, MAX_COMMAND_CHARS - 1).join("")}…` : chars.join("");
}

/** Tasks and checks share one table, newest first. A check has its command for a label. */
function renderTaskTable({ delegations, checks = [] }: DelegationList): string {
  const all: Listed[] = [...checks, ...delegations].sort((a, b) => Date.parse(b.started_at) - Date.parse(a.started_at));
  if (all.length === 0) return "No tasks were found.";
  const hasUsers = all.some(({ user }) => user !== undefined);
  const rows = all.map((entry) => [
    entry.handle,
    ...(hasUsers ? [entry.user ?? ""] : []),
    entry.state === "running" ? entry.phase : (entry.kind ?? entry.state),
    "agent" in entry ? `${entry.agent}/${entry.model}` : "(check)",
    entry.started_at.replace(/\.\d+/, ""),
    entry.repo,
    labelText(entry),
  ]);
  const header = ["HANDLE", ...(hasUsers ? ["USER"] : []), "STATE", "AGENT/MODEL", "STARTED", "REPOSITORY", "LABEL"];
  return renderTable([header, ...rows]);
}

export function renderTaskList(list: TaskAndBranchList): string {
  const { branches = [], warnings = [], truncated } = list;
  return joinLines([
    renderTaskTable(list),
    branches.length > 0 && `\n${renderBranchTable(branches)}`,
    ...renderWarnings(warnings),
    truncated && "For older tasks, use --limit, --state or --repo.",
  ]);
}
