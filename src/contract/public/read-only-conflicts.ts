/** The options that check, choose, keep or publish changed files. */
const WRITING_OPTIONS = [
  "checks",
  "repair",
  "protect",
  "test_report",
  "allow_base_failures",
  "attempts",
  "first_pass",
  "keep_workspace",
  "push",
  "pull_request",
  "publish_failed",
  "from_review",
] as const;

/** The options of a request that contradict `read_only`. One that is turned off does not, nor does a single attempt. */
export function findWritingOptions(request: object): string[] {
  return WRITING_OPTIONS.filter((name) => {
    const value = (request as Record<string, unknown>)[name];
    const amount = Array.isArray(value) ? value.length : value;
    return name === "attempts" ? Number(amount) > 1 : Boolean(amount);
  });
}
