// Installs and tests a checkout on the host, as a person would. This runs the repository's code with no sandbox.
import { spawn } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { join } from "node:path";
import { parse } from "yaml";
import { shellQuote } from "../../../dist/util/shell-quote.js";
import { scratchClone } from "./clones.js";
import { startHostServices } from "./host-services.js";
import { testCount } from "./test-count.js";

const TIMEOUT = "15m";
const TIMED_OUT = 124;
const INHERITED = /^(HOME|LANG|SSL_CERT_(FILE|DIR)|NODE_EXTRA_CA_CERTS|(REQUESTS|CURL)_CA_BUNDLE|PIP_CERT)$/;

const preludeOf = (clone) => clone.byHandScripts.map((path) => fs.readFileSync(path, "utf8")).join("\n");
const servicesOf = (clone) => parse(clone.projectFile ?? "")?.services ?? [];

/** None of the host's keys, and none of our own packages, which `npm run` puts on PATH. */
function cleanEnv() {
  const inherited = Object.entries(process.env).filter(([name]) => INHERITED.test(name));
  const PATH = process.env.PATH.split(":").filter((folder) => !folder.includes("/node_modules/"));
  return { ...Object.fromEntries(inherited), PATH: PATH.join(":"), CI: "true" };
}

/** A checkout with its services running. All output goes to `logFile`. */
export async function openCheckout(clone, path, projects, logFile) {
  const services = await startHostServices(servicesOf(clone), preludeOf(clone), cleanEnv());
  fs.writeFileSync(logFile, "");

  async function run(folder, command) {
    const venvs = [folder, ...projects.map((project) => project.folder)].map((each) => join(path, each, ".venv/bin"));
    const script = `${preludeOf(clone)}\nPATH=${shellQuote(venvs.join(":"))}:$PATH\n${command}`;
    fs.appendFileSync(logFile, `\n$ ${command}  # in ${folder || "."}\n`);
    const [from, log, startedAt] = [fs.statSync(logFile).size, fs.openSync(logFile, "a"), performance.now()];
    const options = { cwd: join(path, folder), env: { ...cleanEnv(), ...services.env }, stdio: ["ignore", log, log] };
    const child = spawn("timeout", ["--kill-after=5", TIMEOUT, "bash", "-c", script], options);
    const [code] = await once(child, "exit").finally(() => fs.closeSync(log));
    return {
      verdict: { 0: "passed", [TIMED_OUT]: "timed out" }[code] ?? "failed",
      seconds: (performance.now() - startedAt) / 1000,
      count: testCount(String(fs.readFileSync(logFile).subarray(from))),
    };
  }

  return {
    /** Whether every project's install passed. */
    async install() {
      for (const project of projects.filter(({ install }) => install)) {
        if ((await run(project.folder, project.install)).verdict !== "passed") return false;
      }
      return true;
    },
    test: (command) => run("", command),
    [Symbol.asyncDispose]: services[Symbol.asyncDispose],
  };
}

const readResults = (file) => (fs.existsSync(file) ? JSON.parse(fs.readFileSync(file, "utf8")) : {});

/**
 * The verdict of `plan` (an onboarding's `projects` and `command`) in a scratch clone, which `prepare` may move to
 * another commit. It is saved under `revision` and all that was run, and reused unless BENCH_BY_HAND is `again`.
 */
export async function verdictByHand(clone, { projects, command }, { revision, label, prepare = undefined }) {
  const installs = projects.map(({ folder, install }) => [folder, install]);
  const rest = createHash("sha256").update(JSON.stringify([installs, preludeOf(clone), servicesOf(clone)]));
  const key = `${clone.name} ${revision} ${command} ${rest.digest("hex").slice(0, 12)}`;
  const saved = readResults(clone.resultsFile)[key];
  if (saved && process.env.BENCH_BY_HAND !== "again") return saved;

  using scratch = scratchClone(clone.path, clone.name);
  prepare?.(scratch.path);
  await using checkout = await openCheckout(clone, scratch.path, projects, clone.logFile(label));
  // Not saved, since a registry may have been down.
  if (!(await checkout.install())) return { verdict: "install failed" };
  const outcome = await checkout.test(command);
  const results = { ...readResults(clone.resultsFile), [key]: outcome };
  fs.writeFileSync(clone.resultsFile, `${JSON.stringify(results, null, 2)}\n`);
  return outcome;
}
