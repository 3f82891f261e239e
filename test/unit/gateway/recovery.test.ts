import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, existsSync, readFileSync, renameSync, symlinkSync, truncateSync } from "node:fs";
import { expect, onTestFinished, test, vi } from "vitest";
import { addUsage, NO_USAGE } from "../../../src/contract/public/add-usage.js";
import { JsonLinesFile } from "../../../src/gateway/runs/json-lines-file.js";
import { QUICK_START } from "../../support/spawn-cli.js";
import { ask, deferred, prepare, setUp, until } from "./harness.js";

const built = (path) => JSON.stringify(new URL(`../../../dist/${path}.js`, import.meta.url));

/** Runs the built gateway as a process of its own, and returns its `kill -9`. */
async function spawnGateway(config, maxFileBlocks = "$(ulimit -f)") {
  const program = `
    import { createGateway } from ${built("gateway/main")};
    import { startService } from ${built("service/start-service")};
    await startService("gateway", ${JSON.stringify(config)}, createGateway);
    console.log("ready");`;
  const shell = `ulimit -f ${maxFileBlocks} && exec "$0" ${QUICK_START.join(" ")} --input-type=module -e "$1"`;
  const options = { env: { AGENTBOX_LOG_LEVEL: "silent" }, stdio: ["ignore", "pipe", "inherit"] };
  const child = spawn("/bin/sh", ["-c", shell, process.execPath, program], options);
  const exited = once(child, "exit");
  const kill = async () => {
    child.kill("SIGKILL");
    await exited;
  };
  onTestFinished(kill);
  await once(child.stdout, "data");
  return kill;
}

test("after kill -9 and torn lines the socket and meter return, with what was in flight charged in full", async () => {
  const { config, open, upstream } = await prepare({ handler: ({ body }) => ({ hang: body.max_tokens === 5000 }) });
  const kill = await spawnGateway(config);
  const run = await open();
  await run.post(ask());
  const lost = expect(run.post(ask({ max_tokens: 5000 }))).rejects.toThrow();
  await until(() => expect(upstream.requests).toHaveLength(2));
  await kill();
  await lost;
  appendFileSync(run.journal, '{"type":"sett');
  truncateSync(`${config.data_dir}/invocations/${run.ref.invocation}/requests.jsonl`, 20);

  const killAgain = await spawnGateway(config);
  expect((await run.post(ask())).status).toBe(200);
  const meter = await run.meter();
  expect(run.lines()).toMatchObject([
    { outcome: "ok" },
    { outcome: "interrupted", output_tokens: 5000, estimated: true },
    { outcome: "ok" },
  ]);
  await killAgain();
  await spawnGateway(config);
  expect(await run.meter()).toEqual(meter);
  expect(run.lines().reduce(addUsage, NO_USAGE)).toEqual(meter.usage);
  expect(readFileSync(run.journal, "utf8")).not.toContain(run.token);
});

test("a write that stops half way leaves only whole lines", async () => {
  const { config, open, upstream } = await prepare();
  await spawnGateway(config, "2");
  const run = await open();
  const statuses = [];
  for (let sent = 0; sent < 8; sent++) statuses.push((await run.post(ask())).status);
  expect([statuses[0], statuses.at(-1)]).toEqual([200, 502]);
  // The gateway answers before it records, so it may still be between the failed write and taking that back.
  await run.meter();
  const records = JSON.parse(`[${readFileSync(run.journal, "utf8").trim().split("\n")}]`);
  expect(records.filter(({ type }) => type === "reserve")).toHaveLength(upstream.requests.length);
});

test("on a full disk nothing is sent unrecorded, and the records catch up once there is room", async () => {
  const { open, upstream, restart } = await setUp({
    handler: () => {
      if (upstream.requests.length > 1) return {};
      renameSync(run.journal, `${run.journal}.kept`);
      symlinkSync("/dev/full", run.journal);
      return {};
    },
  });
  const run = await open();
  expect((await run.post(ask())).status).toBe(200);
  expect((await run.post(ask())).status).toBe(502);
  expect((await run.meter()).problem.kind).toBe("disk_full");
  expect(upstream.requests).toHaveLength(1);

  renameSync(`${run.journal}.kept`, run.journal);
  expect((await run.post(ask())).status).toBe(200);
  await restart();
  expect((await run.meter()).usage).toEqual(upstream.reportedUsage());
  expect(run.lines().map(({ outcome }) => outcome)).toEqual(["ok", "refused", "ok"]);
});

test("no reply reaches the agent until its reservation is synced, and a day's file is synced before a journal goes", async () => {
  const { open, upstream, api } = await setUp({ handler: { text: "Done." } });
  const run = await open();
  const sync = vi.spyOn(JsonLinesFile.prototype, "sync");
  onTestFinished(() => sync.mockRestore());
  const disk = deferred();
  sync.mockReturnValueOnce(disk.promise);
  const answered = vi.fn();
  const begun = run.begin(ask({ stream: true })).then((response) => answered(response.resume()));
  await until(() => expect(upstream.reportedUsage().requests).toBe(1));
  for (let trip = 0; trip < 5; trip++) await run.meter();
  expect(answered).not.toHaveBeenCalled();
  disk.resolve();
  await begun;

  for (const stream of [true, false]) {
    sync.mockRejectedValueOnce(Object.assign(new Error("full"), { code: "ENOSPC" }));
    expect(await run.post(ask({ stream }))).toMatchObject({ status: 502, text: expect.stringContaining("disk_full") });
  }

  await run.close();
  const synced = [];
  sync.mockImplementation(async function () {
    synced.push([this.path, existsSync(run.journal)]);
  });
  await api("forget_invocation", { invocation: run.ref.invocation });
  expect([synced.at(-1), existsSync(run.journal)]).toEqual([[expect.stringMatching(/day-.*jsonl$/), true], false]);
});
