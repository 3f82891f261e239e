import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test, vi } from "vitest";
import { z } from "zod";
import { dataDirLayout } from "../../../src/config/data-dir-layout.js";
import { serveSteps } from "../../../src/helper/step-server/serve-steps.js";
import { GitContainerStepRunner } from "../../../src/launcher/executors/kubernetes/git-steps.js";
import {
  answerWithTargetPaths,
  requestWithSourcePaths,
} from "../../../src/launcher/repositories/rewrite-step-paths.js";
import { callEndpoint } from "../../../src/rpc/client.js";

/** Takes the helper's place: a step is a shell script. */
const PROGRAM = `const { request } = JSON.parse(require("fs").readFileSync(0, "utf8"));
process.exit(require("child_process").spawnSync("sh", ["-c", request.script], { stdio: "inherit" }).status);`;
const DONE = `echo '{"result":"done"}'`;
const until = (probe) => vi.waitUntil(probe, { timeout: 20_000, interval: 10 });

async function start(options = {}) {
  const dir = fs.mkdtempSync(join(tmpdir(), "abx-steps-"));
  const layout = dataDirLayout(dir);
  fs.writeFileSync(join(dir, "main.cjs"), PROGRAM);
  const server = await serveSteps(layout.stepSocket, { program: join(dir, "main.cjs"), ...options });
  onTestFinished(() => {
    server[Symbol.dispose]();
    fs.rmSync(dir, { recursive: true });
  });
  const log = { warn: vi.fn() };
  const steps = new GitContainerStepRunner({ layout, log });
  const request = (script) => ({ script: `cd ${dir}; ${script}` });
  return {
    server,
    steps,
    log,
    read: (name) => (fs.existsSync(join(dir, name)) ? fs.readFileSync(join(dir, name), "utf8").trim() : ""),
    touch: (name) => fs.writeFileSync(join(dir, name), ""),
    run: (script, subject = undefined, step = "repack") =>
      steps.run(step, { subject, folders: [], request: request(script), result: z.string() }),
    /** As a launcher that is then killed. */
    abandon(script, subject, signal) {
      const endpoint = { connection: { socketPath: layout.stepSocket }, unreachable: () => "" };
      callEndpoint(endpoint, "step", { step: "repack", subject, request: request(script) }, { signal }).catch(() => {});
    },
  };
}

const waitFor = (name) => `until [ -e ${name} ]; do sleep 0.02; done`;
const hasEnded = (pid) => !fs.existsSync(`/proc/${pid}`) || / Z /.test(fs.readFileSync(`/proc/${pid}/stat`, "utf8"));

test("a step outlives its launcher and keeps its subject, while one that had not begun is dropped", async () => {
  const { run, abandon, read, touch } = await start();
  const killed = new AbortController();
  abandon(`echo begun >> log; ${waitFor("go")}; echo ended >> log; ${DONE}`, "mirror", killed.signal);
  await until(() => read("log"));
  abandon("echo dropped >> log", "mirror", killed.signal);
  await sleep(50);
  killed.abort();
  const repeat = run(`echo repeat >> log; ${DONE}`, "mirror");
  expect(await run(DONE, "other")).toBe("done");
  touch("go");
  await repeat;
  expect(read("log").split("\n")).toEqual(["begun", "ended", "repeat"]);
});

test("only so many steps run at once, and a slow remote holds up no other", async () => {
  const { run, read, touch } = await start({ stepsAtOnce: 1 });
  const fetches = [1, 2].map(() => run(`echo begun >> log; ${waitFor("go")}; ${DONE}`, undefined, "fetch-remote"));
  await until(() => read("log"));
  expect(await run(DONE)).toBe("done");
  expect(read("log")).toBe("begun");
  touch("go");
  expect(await Promise.all(fetches)).toEqual(["done", "done"]);
});

test("a step leaves no process or file behind, and gets none of the server's variables", async () => {
  vi.stubEnv("SOME_KEY", "secret");
  onTestFinished(() => void vi.unstubAllEnvs());
  const { run, read } = await start();
  await run(`sleep 600 & echo $! > pid; echo $TMPDIR$SOME_KEY > tmp; touch $TMPDIR/file; ${DONE}`);
  await until(() => hasEnded(read("pid")));
  expect(read("tmp")).toMatch(/\/git-\w{6}$/);
  expect(fs.existsSync(read("tmp"))).toBe(false);
});

test("a step that fails says how", async () => {
  const { run, log } = await start();
  const failures = {
    "failed with exit code 3": "echo why >&2; exit 3",
    "gave too long an answer": "yes",
    "was ended by SIGKILL": "kill -9 $PPID",
    "answer makes no sense": "echo nonsense",
    "Its own words.": `echo '{"error":"Its own words.","code":"repository"}'`,
  };
  for (const [words, script] of Object.entries(failures))
    await expect(run(script)).rejects.toMatchObject({ code: "repository", message: expect.stringContaining(words) });
  expect(log.warn).toHaveBeenCalledWith({ key: "repack", detail: "why\n" }, "helper step failed");
  await expect((await start({ timeoutMs: 50 })).run("sleep 600")).rejects.toThrow("ran out of time");
});

test("a container that stops ends its steps, which may then be repeated", async () => {
  const { run, read, server, steps } = await start();
  await steps.ping();
  const step = run("echo $$ > pid; sleep 600");
  await until(() => read("pid"));
  server[Symbol.dispose]();
  await expect(step).rejects.toMatchObject({ code: "engine_unavailable" });
  await until(() => hasEnded(read("pid")));
  await expect(steps.ping()).rejects.toThrow("git container does not answer");
});

test("only the fields that hold paths are rewritten", () => {
  const mounts = [{ source: "/data/m", target: "/.agentbox/m" }];
  const request = (at) => ({
    roots: [{ path: at, real: at }],
    repository: { git_dir: `${at}/r.git`, mirror: { name: "/.agentbox/m/r.git" } },
    store: { objects: [`${at}/o`, "/.agentbox/more"] },
    contributions: [{ message: "/.agentbox/m/r.git is broken" }],
    branch: "/.agentbox/m",
  });
  expect(requestWithSourcePaths(request("/.agentbox/m"), mounts)).toEqual(request("/data/m"));
  const answer = (at) => ({ result: { resolved: { borrows_from: [at] }, files: { path: { text: "/data/m/x" } } } });
  expect(answerWithTargetPaths(answer("/data/m"), mounts)).toEqual(answer("/.agentbox/m"));
});
