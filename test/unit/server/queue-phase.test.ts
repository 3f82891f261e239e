import { expect, test, vi } from "vitest";
import { dataDirLayout } from "../../../src/config/data-dir-layout.js";
import { AgentboxError } from "../../../src/contract/errors.js";
import { runQueuePhase } from "../../../src/server/lifecycle/phases/queue-and-prepare.js";
import { testFolder } from "../../support/api-double.js";
import { gpuHost, vllm } from "../../support/gpu-host.js";

test("a task over its daily cap is refused before it stands in line for a GPU", async () => {
  const { config } = gpuHost({ data_dir: testFolder(), limits: { free_space: "1MiB" }, models: { a: vllm() } });
  const { signal } = new AbortController();
  const task = {
    config,
    layout: dataDirLayout(config.data_dir),
    interrupt: signal,
    shutdown: signal,
    events: { changed() {}, setWaitReason() {} },
    disk: { reclaim: async () => {} },
    store: {
      runsOf: () => [],
      runningBatchesOf: () => [],
      invocations: { get: () => ({ user: "owner", copied: true }) },
      runs: { update: (_, change) => change },
    },
    scheduler: { acquire: vi.fn() },
    gateway: () => Promise.reject(new AgentboxError("daily_cap", "The cap is used up.")),
  };
  const ended = await runQueuePhase(task, { id: "run", job: { type: "agent", agent: "claude", model: "a" } });
  expect(ended).toMatchObject({ phase: "done", failure: { kind: "daily_cap" } });
  expect(task.scheduler.acquire).not.toHaveBeenCalled();
});
