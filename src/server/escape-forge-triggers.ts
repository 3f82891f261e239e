/** Each matches the start of something that a forge or its bots act on. A zero-width space after it ends that. */
const TRIGGERS = new RegExp(
  [
    // Mentions, and references to an issue in any repository.
    /[@#](?=[^\s\u200b])|!(?=\d)|gh-(?=\d)/,
    /\/(?:issues|pulls?|merge_requests|work_items|discussions)\/(?=\w)/,
    // The key of an issue in an outside tracker, as in "Fixes ABC-12".
    /(?:clos|fix|resolv|implement|reopen)(?=\w{0,3}:? +(?:issues? +)?[a-z]\w{0,20}-\d)/,
    // "[skip ci]", and commands such as "/close".
    /\[(?=(?:skip|no|ci|actions)[ _-])|^[ \t]{0,20}\/(?=[a-z-]{1,40}(?:\s|$))/,
  ]
    .map(({ source }) => source)
    .join("|"),
  "gim",
);

/** The text with nothing left in it that mentions somebody, closes an issue or gives a forge a command. */
export function escapeForgeTriggers(text: string): string {
  return text.replace(TRIGGERS, "$&\u200b");
}
