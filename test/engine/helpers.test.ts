import { chmodSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test, vi } from "vitest";
import { DockerEngine } from "../../dist/launcher/executors/docker/engine/docker-engine.js";
import { HelperContainers } from "../../dist/launcher/executors/docker/helpers/helper-containers.js";
import { ensureDir } from "../../dist/util/files.js";
import { startLauncher } from "../support/launcher.js";
import { docker, until } from "../support/stack.js";

// Mounted over the real steps, to run whatever a test sends.
const MAIN = `const fs = require("node:fs");
  const read = (line) => line.endsWith("\\n") ? eval(JSON.parse(line)) : setTimeout(read, 20, line + fs.readFileSync(0));
  read("");`;

let launcher;
let context;
let shared;
const warnings = [];
beforeAll(async () => {
  launcher = await startLauncher();
  await launcher.stop();
  context = { config: launcher.config, layout: launcher.layout, log: { warn: (fields) => warnings.push(fields) } };
  shared = ensureDir(join(launcher.dir, "shared"), 0o777);
  writeFileSync(join(shared, "main.js"), MAIN);
  chmodSync(join(shared, "main.js"), 0o644);
});
afterAll(() => launcher.close());

const job = (key, code, fields = {}) => ({
  ...{ key, step: "test", uid: 1234, gid: 1235, request: code, ...fields },
  mounts: [{ source: shared, target: "/.agentbox/helper", writable: true }],
});
const NOTE = `const note = (text) => fs.appendFileSync("/.agentbox/helper/notes", text + "\\n");`;
const notes = () => (readdirSync(shared).includes("notes") ? readFileSync(join(shared, "notes"), "utf8") : "");

test("a step runs as the uid that it was given, and leaves nothing behind", async () => {
  const helpers = new HelperContainers(context);
  const code = `fs.writeFileSync(process.env.TMPDIR + "/x", ""); console.log(JSON.stringify([process.getuid(), process.getgid()]))`;
  expect(await helpers.run(job("a key/with odd parts", code))).toEqual([1234, 1235]);
  await helpers.close();
  expect(await launcher.containers()).toEqual([]);
  expect(readdirSync(join(launcher.layout.privateDir("launcher"), "helpers"))).toEqual([]);
});

test.each([
  ["crashes", `throw new Error("a secret file name")`, {}, "failed with exit code 1"],
  ["hangs", "setInterval(() => {}, 1000)", { timeoutMs: 300 }, "ran out of time"],
  ["prints no JSON", `console.log("a secret file name")`, {}, "gave no readable answer"],
])("a step that %s fails in our own words", async (name, code, fields, words) => {
  const helpers = new HelperContainers(context);
  await expect(helpers.run(job("failing", code, fields))).rejects.toMatchObject({
    code: "repository",
    message: `The test step ${words}; the launcher's log has the details.`,
  });
  await helpers.close();
  expect(warnings.at(-1).stderr.includes("a secret file name")).toBe(name === "crashes");
});

test("a step that outlived its launcher finishes before it is repeated, and other leftovers are swept", async () => {
  const dying = Object.assign(new DockerEngine(), { wait: () => new Promise(() => {}) });
  const crashed = new HelperContainers(context, dying);
  const waitForGo = `const timer = setInterval(() => {
    if (fs.existsSync("/.agentbox/helper/go")) { note("first ends"); clearInterval(timer); } }, 20)`;
  void crashed.run(job("repeated", `${NOTE} note("first begins"); ${waitForGo}`));
  void crashed.run(job("forgotten", `${NOTE} note("other")`));
  await until(() => notes().includes("first begins") && notes().includes("other"));

  const engine = new DockerEngine();
  const wait = engine.wait.bind(engine);
  engine.wait = (...args) => {
    writeFileSync(join(shared, "go"), "");
    return wait(...args);
  };
  const helpers = new HelperContainers(context, engine);
  expect(await helpers.run(job("repeated", `${NOTE} note("second"); console.log(2)`))).toBe(2);
  expect(notes().replace("other\n", "")).toBe("first begins\nfirst ends\nsecond\n");
  await helpers.sweep();
  expect(await launcher.containers()).toEqual([]);
});

test("a container that stands by serves its job, unless it has died or was made for another", async () => {
  const engine = new DockerEngine();
  const created = vi.spyOn(engine, "create");
  const helpers = new HelperContainers(context, engine);
  const whoami = job("expected", "console.log(process.getuid())");
  await helpers.standBy(whoami);
  await helpers.sweep();
  expect([await helpers.run(whoami), created.mock.calls.length]).toEqual([1234, 1]);

  await helpers.standBy(whoami);
  expect(await helpers.run({ ...whoami, uid: 4321 })).toBe(4321);

  await helpers.standBy(whoami);
  const container = docker.getContainer((await launcher.containers())[0].Id);
  await container.kill();
  await container.wait();
  expect(await helpers.run(whoami)).toBe(1234);
  await helpers.close();
  expect(await launcher.containers()).toEqual([]);
});

test("standing by does not use up a step's time", async () => {
  const engine = new DockerEngine();
  const created = vi.spyOn(engine, "create");
  const helpers = new HelperContainers(context, engine);
  const patient = job("patient", "console.log(1)", { timeoutMs: 1500 });
  await helpers.standBy(patient, 60_000);
  await sleep(2500);
  expect([await helpers.run(patient), created.mock.calls.length]).toEqual([1, 1]);
  await helpers.close();
});

test("a container that stands by in vain is removed, also by the next launcher", async () => {
  const helpers = new HelperContainers(context);
  await Promise.all(["dismissed", "orphaned"].map((key) => helpers.standBy(job(key, ""))));
  helpers.dismiss("dismissed");
  await until(async () => (await launcher.containers()).length === 1);
  await new HelperContainers(context).sweep();
  expect(await launcher.containers()).toEqual([]);
  await helpers.close();
});
