const NOTICE = `# This task is read-only

The repository in /workspace cannot be written, and nothing that you do changes it. Your answer is the whole result.
/tmp and your home folder can be written. To run something that writes, such as a build, copy what it needs to /tmp.
`;

const RULES = `
You are answering for a planner who cannot answer questions. Where the task is unclear, take the most reasonable
reading and say which one you took. The dependencies are installed, and there is no network.

Read the code before you judge it, and run it where that settles a question. Your last message is all that the planner
reads, so put the whole answer in it. Name files and lines, and tell what you verified from what you suspect.
`;

function reviewNotice(base: string): string {
  return `
The commit that is checked out is another task's work, which began on ${base}.
\`git diff ${base} HEAD\` shows all that it changed, and \`git log ${base}..HEAD\` its commits.
`;
}

/** Takes the place of the executor guide, which is about making changes. Only its rules can be turned off. */
export function buildReadOnlyGuidePrompt(reviewBase: string | undefined, withRules: boolean): string {
  return NOTICE + (reviewBase ? reviewNotice(reviewBase) : "") + (withRules ? RULES : "");
}

/** The same facts for a command agent, which takes no guide. */
export function readOnlyEnv(reviewBase: string | undefined): Record<string, string> {
  return { AGENTBOX_READ_ONLY: "1", ...(reviewBase && { AGENTBOX_REVIEW_BASE: reviewBase }) };
}
