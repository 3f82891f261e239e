// A seeded repository whose files vary in size, and compress about as well as source code does.
import { execFileSync } from "node:child_process";
import { setTimeout as sleep } from "node:timers/promises";
import { git } from "../../test/support/repos.js";
import { seeded } from "./random.js";

const MEAN_BYTES = 6000;
const WORDS = 1000;
const TEXT_WORDS = 1_000_000;

export const pathOf = (n) => `src/${Math.floor(n / 2500)}/${Math.floor(n / 50)}/${n}.txt`;

/** Lines of made-up words, of which a few are far more common than the rest. */
function makeText(random) {
  const letter = () => String.fromCharCode(97 + Math.floor(26 * random()));
  const words = Array.from({ length: WORDS }, () => Array.from({ length: 2 + 8 * random() }, letter).join(""));
  const word = () => words[Math.floor(WORDS ** random())] + (random() < 0.12 ? "\n" : " ");
  return Array.from({ length: TEXT_WORDS }, word).join("");
}

/** Log-normal, with a sigma of 1. */
function fileBytes(random) {
  const normal = Math.sqrt(-2 * Math.log(1 - random())) * Math.cos(2 * Math.PI * random());
  return Math.round(MEAN_BYTES * Math.exp(normal - 0.5));
}

/** Commits `count` files onto `main`, and checks them out. */
export async function fillRepo(repo, count) {
  const random = seeded(count);
  const text = makeText(random);
  const files = Array.from({ length: count }, (_, n) => {
    const bytes = fileBytes(random);
    const from = Math.floor(random() * (text.length - bytes));
    const content = `${n}\n${text.slice(from, from + bytes)}\n`;
    return `M 644 inline ${pathOf(n)}\ndata ${content.length}\n${content}`;
  });
  const head = "commit refs/heads/main\ncommitter T <t@example.com> 1700000000 +0000\ndata 0\nfrom refs/heads/main^0\n";
  execFileSync("git", ["fast-import", "--quiet", "--depth=0"], { cwd: repo, input: head + files.join("") });
  git(repo, "reset", "--quiet", "--hard");
  // As in any checkout that is in use, the index is newer than the files.
  await sleep(1000);
  git(repo, "update-index", "--refresh", "--force-write-index");
}
