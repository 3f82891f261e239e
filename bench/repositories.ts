// Whether each clone's own tests give the same verdict in agentbox as by hand. See docs/repositories.md.
import { verdictByHand } from "./lib/real/by-hand.js";
import { findClones } from "./lib/real/clones.js";
import { loggedCall, startHostStack } from "./lib/real/host-stack.js";
import { agree, testCount } from "./lib/real/test-count.js";

export const usage = "DIR [NAME...]";

const SHARE_WITHOUT_CONFIG = 24 / 30;
const MAX_CONFIG_LINES = 5;

function verdictOf({ command, check }) {
  if (command === undefined) return "no test command";
  if (check === undefined) return "not run";
  if (check.passed) return "passed";
  return { checks_failed: "failed", timeout: "timed out" }[check.kind] ?? `not run (${check.kind})`;
}

function recognisedAs({ projects, toolchains }) {
  const found = projects.map(({ ecosystem, folder }) =>
    folder && folder !== "." ? `${ecosystem} in ${folder}` : ecosystem,
  );
  const tools = toolchains.map(
    ({ tool, asked, used }) => `${tool} ${used ?? "missing"}${asked ? ` for ${asked}` : ""}`,
  );
  return `${found.join(", ") || "nothing"}${tools.length > 0 ? ` (${tools.join(", ")})` : ""}`;
}

const told = ({ verdict, count, seconds }) =>
  [verdict, count, seconds && `${seconds.toFixed(1)} s`].filter(Boolean).join(", ");
const line = (label, text) => console.log(`    ${label.padEnd(14)} ${text}`);

/** Prints one try, and gives its verdict if that is also the one by hand. */
async function compare(stack, clone, project_file) {
  const suffix = project_file === undefined ? "" : "-configured";
  const request = { repo_path: clone.path, project_file };
  try {
    const { answer, output } = await loggedCall(
      stack,
      "onboard_repository",
      request,
      clone.logFile(`agentbox${suffix}`),
    );
    const { command, check, commit, causes } = answer;
    const ours = { verdict: verdictOf(answer), count: check && testCount(output), seconds: check?.duration_seconds };
    line("commit", commit.slice(0, 10));
    line("recognised as", recognisedAs(answer));
    line("set-up", `${answer.setup_seconds.toFixed(1)} s`);
    line("tests", command ?? "none");
    line("verdict", told(ours));
    for (const { code, message } of causes) line("cause", `${code}: ${message}`);
    if (command === undefined) return undefined;
    const byHand = await verdictByHand(clone, answer, { revision: commit, label: `by-hand${suffix}` });
    line("by hand", `${told(byHand)}: ${agree(ours, byHand) ? "agrees" : "DISAGREES"}`);
    return agree(ours, byHand) ? ours.verdict : undefined;
  } catch (error) {
    line("ERROR", error.message);
    return undefined;
  }
}

async function measure(stack, clone) {
  console.log(`  ${clone.name}`);
  const verdict = await compare(stack, clone, undefined);
  if (verdict || clone.projectFile === undefined) return { verdict, configLines: 0 };
  const configLines = clone.projectFile.split("\n").filter((text) => /^\s*[^\s#]/.test(text)).length;
  console.log(`  ${clone.name}, with ${configLines} ${configLines === 1 ? "line" : "lines"} of configuration`);
  return { verdict: await compare(stack, clone, clone.projectFile), configLines };
}

export default async function run([folder, ...names]) {
  const { dir, clones } = findClones(folder, names);
  await using stack = await startHostStack(dir);
  const rows = [];
  for (const clone of clones) rows.push({ name: clone.name, ...(await measure(stack, clone)) });

  const agreeing = rows.filter(({ verdict, configLines }) => verdict && configLines <= MAX_CONFIG_LINES);
  const plain = agreeing.filter(({ configLines }) => configLines === 0);
  const others = rows.filter((row) => !agreeing.includes(row)).map(({ name }) => name);
  if (others.length > 0) console.log(`\n  No agreement: ${others.join(" ")}. The logs are in ${dir}/.bench/logs.`);
  console.log("");
  return [
    { name: "repositories", value: rows.length },
    {
      name: "agree with no configuration",
      value: plain.length,
      atLeast: Math.ceil(SHARE_WITHOUT_CONFIG * rows.length),
    },
    { name: "of those, fail on both sides", value: plain.filter(({ verdict }) => verdict === "failed").length },
    { name: `agree with at most ${MAX_CONFIG_LINES} lines`, value: agreeing.length, atLeast: rows.length },
  ].map((figure) => ({ ...figure, unit: "" }));
}
