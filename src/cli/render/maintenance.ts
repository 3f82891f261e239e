import type { DrainResult, GcResult, MergedCleanup } from "../../contract/public/maintenance-api.js";
import { formatCountWithNoun, shortCommitId } from "./format.js";

export function renderDrainResult({ draining, running }: DrainResult): string {
  if (!draining) return "agentbox accepts new work.";
  const state =
    running === 0 ? "nothing is running" : `${formatCountWithNoun(running, "task")} still queued or running`;
  return `agentbox refuses new work; ${state}. \`agentbox drain --undo\` makes it accept work again.`;
}

export function renderGcResult({ dry_run, tasks, base_checks, images, kept }: GcResult): string {
  const amounts = `${formatCountWithNoun(tasks, "task")}, ${formatCountWithNoun(base_checks, "base check")} and ${formatCountWithNoun(images.length, "image")}`;
  return [
    `${dry_run ? "Would remove" : "Removed"} ${amounts}.`,
    ...images.map((tag) => `  ${tag}`),
    ...kept.map(({ handle, user, reason }) => `Kept ${handle} of ${user}: ${reason}`),
  ].join("\n");
}

export function renderMergedCleanup({ dry_run, deleted, kept }: MergedCleanup): string {
  const lines = [
    ...deleted.map(({ branch, commit }) =>
      dry_run ? `Would delete ${branch}.` : `Deleted ${branch}${commit ? ` (was ${shortCommitId(commit)})` : ""}.`,
    ),
    ...kept.map(({ branch, reason }) => `Kept ${branch}: ${reason}`),
  ];
  return lines.join("\n") || "No agent branch is merged and old enough.";
}
