import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { gunzipSync, gzipSync } from "node:zlib";
import fc from "fast-check";
import { pino } from "pino";
import { afterAll, expect, test, vi } from "vitest";
import { listLogFiles } from "../../../src/delegation-log/files.js";
import { DelegationLogWriter } from "../../../src/server/log/delegation-log-writer.js";
import { Store } from "../../../src/server/store/store.js";

const root = fs.mkdtempSync(join(tmpdir(), "abx-rotation-"));
afterAll(() => {
  vi.useRealTimers();
  fs.rmSync(root, { recursive: true });
});

function numbersIn(dir) {
  const text = listLogFiles(dir).map(({ path, gzip }) => (gzip ? gunzipSync : Buffer.from)(fs.readFileSync(path)));
  const lines = text.join("").split("\n").filter(Boolean);
  return lines.map((line) => JSON.parse(line).n);
}

/** What logrotate does with `create` and numbers, with or without `compress`. */
function logrotate(dir, compress) {
  const path = join(dir, "delegations.jsonl");
  if (!fs.existsSync(path)) return;
  for (let n = 40; n > 0; n--) {
    for (const end of ["", ".gz"]) {
      if (fs.existsSync(`${path}.${n}${end}`)) fs.renameSync(`${path}.${n}${end}`, `${path}.${n + 1}${end}`);
    }
  }
  fs.renameSync(path, `${path}.1`);
  fs.writeFileSync(path, "");
  if (!compress) return;
  fs.writeFileSync(`${path}.1.gz`, gzipSync(fs.readFileSync(`${path}.1`)));
  fs.rmSync(`${path}.1`);
}

test("every line is there once and in order, whatever the mix of crashes, own rotations and logrotate's", () => {
  const store = new Store(join(root, "state.db"));
  const deleteLogLine = store.deleteLogLine.bind(store);
  const steps = fc.constantFrom(
    "line",
    "crash before append",
    "crash after append",
    "crash before rotation",
    "logrotate",
    "compress",
  );
  const run = (plan) => {
    vi.useFakeTimers({ toFake: ["Date"], now: Date.UTC(2020, 0) });
    const dir = fs.mkdtempSync(join(root, "logs-"));
    const open = (maxBytes = 300) =>
      new DelegationLogWriter(store, join(dir, "delegations.jsonl"), pino({ enabled: false }), () => maxBytes);
    let count = 0;
    // Each step is a new process, as after kill -9.
    for (const step of plan) {
      vi.advanceTimersByTime(1);
      if (step === "logrotate" || step === "compress") {
        logrotate(dir, step === "compress");
        continue;
      }
      const log = open(step === "crash before rotation" ? 1e9 : 300);
      log.queue("cleanup", "owner", { n: count++ });
      store.deleteLogLine = step === "crash after append" ? () => expect.unreachable() : deleteLogLine;
      if (step !== "crash before append") log.flush();
      log.close();
    }
    store.deleteLogLine = deleteLogLine;
    open().flush();
    expect(numbersIn(dir)).toEqual([...Array(count).keys()]);
  };
  const examples = [[["crash after append", "compress", "logrotate"]]];
  fc.assert(fc.property(fc.array(steps, { maxLength: 20, size: "max" }), run), { seed: 8, numRuns: 40, examples });
  store.close();
});

test("a full file moves to the next number, and lines of one millisecond stay in order", () => {
  vi.useFakeTimers({ toFake: ["Date"] });
  const dir = fs.mkdtempSync(join(root, "logs-"));
  const store = new Store(join(dir, "state.db"));
  const log = new DelegationLogWriter(store, join(dir, "delegations.jsonl"), pino({ enabled: false }), () => 1);
  for (let n = 0; n < 12; n++) log.queue("cleanup", "owner", { n });
  log.flush();
  expect(numbersIn(dir)).toEqual([...Array(12).keys()]);
  expect(listLogFiles(dir).slice(-2)).toEqual([
    { path: join(dir, "delegations-000012.jsonl"), gzip: false },
    { path: join(dir, "delegations.jsonl"), gzip: false },
  ]);
  expect(listLogFiles(join(dir, "absent"))).toEqual([]);
  store.close();
});
