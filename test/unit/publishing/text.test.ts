import fc from "fast-check";
import { expect, test } from "vitest";
import { MAX_FORGE_BODY_CHARS } from "../../../src/contract/internal/forge-api.js";
import { NO_USAGE } from "../../../src/contract/public/add-usage.js";
import { FLAG_CODES } from "../../../src/contract/public/review-flags.js";
import { toForgeSafeCodeBlock, toForgeSafeLine } from "../../../src/server/publishing/forge-safe-text.js";
import { buildPullRequestBody } from "../../../src/server/publishing/pull-request-body.js";

/** Wider than what GitHub, Gitea and GitLab each act on. */
const ACTED_ON = [
  /@[\w-]/,
  /[#!]\d/,
  /\bgh-\d/i,
  /\/(issues|pulls?|merge_requests)\/\d/i,
  /\b(close[sd]?|closing|fix(e[sd]|ing)?|resolve[sd]?):? +[A-Z]+-\d/i,
  /\[(skip ci|ci skip|no ci|skip actions)\]/i,
  /^\/close\s*$/m,
];
const MARKUP = /!\[|\]\(|<[\w/!]|&[\w#]/;

const PIECES = [
  ...["@", "alice", "org/team", "#", "!", "12", "GH-", "o/r", "fixes", "Closes: ", "ABC-1", "[skip ci]", "/close"],
  ...["https://forge.test/o/r", "/issues/", "/pull/", "![x](", ")", "<img src=x>", "</pre>", "<!--", "&#64;", "&num;"],
  ...["`", "```", "````", "`".repeat(300), "~~~", "\\", " ", "    ", "word ".repeat(21), "\t", "\n", "\r", "\r\n"],
  ...["\0", "\x1b", "\u0085", "\u2028", "\u202e", "\u200b", "\ud83d", "😀"],
];
const hostile = fc.array(fc.constantFrom(...PIECES), { maxLength: 30, size: "max" }).map((parts) => parts.join(""));
const check = (property) => fc.assert(property, { seed: 19, numRuns: 500 });

/** The lines that CommonMark does not take for code. */
function outsideFences(markdown) {
  let open = 0;
  return markdown.split(/\r\n?|\n/).filter((line) => {
    const [, ticks = "", rest] = /^ {0,3}(`{3,})(.*)$/s.exec(line) ?? [];
    if (!open) open = ticks.length;
    else if (ticks.length >= open && !rest.trim()) open = 0;
    else return false;
    return !ticks;
  });
}

const branch = (text, more = {}) => ({
  handle: "brisk-otter-7f3a",
  prompts: [text, text],
  commit: "a".repeat(40),
  verdict: { state: "failed", kind: "checks_failed", checks: { command: text, passed: false, timed_out: false } },
  changes: { files: 1, insertions: 2, deletions: 3 },
  flags: ["tests_edited"],
  untrusted: {
    report: text,
    check_output: text,
    tests: { failed: [text] },
    flagged: [{ path: text, flag: "tests_edited" }],
  },
  usage: { ...NO_USAGE, requests: 2, total_tokens: 12_345, cost_usd: 0.25 },
  models: [text],
  ...more,
});

test("no text can act from a title or a commit's subject", () => {
  check(
    fc.property(hostile, fc.integer({ min: 1, max: 125 }), (text, maxChars) => {
      const line = toForgeSafeLine(text, maxChars);
      expect([...ACTED_ON, MARKUP, /[\p{Cc}\p{Cs}\p{Bidi_Control}]/u].filter((each) => each.test(line))).toEqual([]);
      expect(line.length).toBeLessThanOrEqual(2 * maxChars);
      // A subject becomes a title.
      expect(ACTED_ON.filter((each) => each.test(toForgeSafeLine(line, 125)))).toEqual([]);
    }),
  );
});

test("no text leaves its code block, or acts once a squash merge has made the body a commit message", () => {
  const ownWords = outsideFences(buildPullRequestBody(branch("x")));
  check(
    fc.property(hostile, (text) => {
      const body = buildPullRequestBody(branch(`${text}x`));
      expect(outsideFences(body)).toEqual(ownWords);
      expect(ACTED_ON.filter((each) => each.test(body))).toEqual([]);
    }),
  );
});

test("the text still reads as it was written", () => {
  const text = "Fixes #12 for @alice, see <b>https://forge.test/o/r/issues/3</b>";
  expect(toForgeSafeLine(text, 100).replaceAll("\u200b", "")).toBe(text);
  expect(toForgeSafeCodeBlock(`${text}\r\n\`\`\`js`, 100).replaceAll("\u200b", "")).toBe(
    `\`\`\`\`text\n${text}\n\`\`\`js\n\`\`\`\``,
  );
  expect(toForgeSafeLine("Read UTF-8 files in src/a.ts, if a < b!", 100)).toBe(
    "Read UTF-8 files in src/a.ts, if a < b!",
  );
});

test.each(["@", "`", "x", "😀", "a "])("a body fits the forge whatever is written: %s", (piece) => {
  const text = piece.repeat(100_000);
  const body = buildPullRequestBody(branch(text, { prompts: Array(50).fill(text), flags: FLAG_CODES }));
  expect(body.length).toBeLessThanOrEqual(MAX_FORGE_BODY_CHARS);
  expect(body.isWellFormed()).toBe(true);
  expect(body).toContain("leaves out 44 earlier follow-ups");
  expect(body).toContain("$0.2500 for 12,345 tokens in 2 requests.");
});

test("a body has the task, the verdict, the flags and the cost", () => {
  const unpushed = { state: "cancelled", held: false };
  const body = buildPullRequestBody(branch("Fix it", { issue: 7, unpushed, usage: { ...NO_USAGE, total_tokens: 1 } }));
  expect(body).toContain("The latest follow-up: **Cancelled.** No checks were run. Its work was not pushed.");
  expect(body).toContain(
    "at aaaaaaaaaaaa, which changes 1 file (+2 -3): **Failed (`checks_failed`).** The checks failed.",
  );
  expect(body).toContain("- `tests_edited`: Existing tests were edited");
  expect(body).toContain("It was taken from issue #7.\n\n````text\nFix it\n````");
  expect(body).toContain("No price is known for its 1 token in 0 requests.");
});
