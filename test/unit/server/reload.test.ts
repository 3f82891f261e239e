import { expect, test } from "vitest";
import { parseConfig } from "../../../src/config/load.js";
import { configForNewTasks, planReload } from "../../../src/config/plan-reload.js";
import { findUser } from "../../../src/config/user-and-model-lookup.js";
import { gpuHost, ollama, remote, vllm } from "../../support/gpu-host.js";

const parse = (file) =>
  parseConfig(JSON.stringify({ data_dir: "/d", repos_root: "/r", ...file }), "/agentbox.yaml", {});

function reload(host, file) {
  const before = { ...host.config };
  Object.assign(host.config, planReload(before, parse(file)).config);
  host.modelLoader.reloaded(before);
}

test("keys that need a restart are named and keep their values, while the rest changes", () => {
  const current = parse({ models: { a: remote(), b: ollama(), c: ollama(), d: remote() } });
  const { config, needsRestart } = planReload(
    current,
    parse({
      data_dir: "/elsewhere",
      http: { listen: 8787, allowed_hosts: ["gpu"] },
      agents: { claude: { version: "1.2.3" } },
      limits: { prompt: "1MiB", max_turns: 7 },
      users: { ann: { uid: 1001, gid: 1001, repos_root: "/home/ann" } },
      models: {
        a: vllm(),
        b: ollama({ endpoint: "http://gpu:1" }),
        c: ollama({ gpus: [1] }),
        d: remote({ max_agents: 9 }),
      },
    }),
  );
  expect(needsRestart.join(" ")).toBe(
    "data_dir http.listen limits.prompt agents.claude.version users models.a.backend models.b.endpoint models.c.gpus",
  );
  expect(config).toMatchObject({
    data_dir: "/d",
    http: { listen: undefined, allowed_hosts: ["gpu"] },
    users: undefined,
    limits: { prompt: current.limits.prompt, max_turns: 7 },
    models: { ...current.models, d: { max_agents: 9 } },
  });
});

test("adding users leaves the owner as they were until the restart", () => {
  const models = { a: remote() };
  const current = parse({ models, owner: { uid: 1234, gid: 1234 } });
  const users = { ann: { uid: 1001, gid: 1001, repos_root: "/home/ann" } };
  const { config } = planReload(current, parse({ models, users, repos_root: undefined }));
  expect(findUser(config, "owner")).toEqual(findUser(current, "owner"));
});

test("a removed user stays for their tasks, with their local_only marks, through later reloads too", () => {
  const ann = { uid: 1001, gid: 1001, repos_root: "/home/ann" };
  const bob = { uid: 1002, gid: 1002, repos_root: [{ path: "/home/bob", local_only: true }] };
  const [both, one] = [{ ann, bob }, { ann }].map((users) => parse({ models: { a: remote() }, users }));
  const { config } = planReload(planReload(both, one).config, one);
  expect([findUser(config, "bob"), config.local_only]).toEqual([findUser(both, "bob"), ["/home/bob"]]);
  expect(() => findUser(configForNewTasks(config), "bob")).toThrow("no user named bob");
  expect(planReload(config, both).config.retired_users).toEqual({});
});

test("a removed model is hidden from new work until it is put back", () => {
  const both = parse({ models: { a: remote(), b: remote() } });
  const { config } = planReload(both, parse({ models: { a: remote() } }));
  expect([Object.keys(config.models), Object.keys(configForNewTasks(config).models)]).toEqual([["a", "b"], ["a"]]);
  expect(Object.keys(configForNewTasks(planReload(config, both).config).models)).toEqual(["a", "b"]);
});

test.each([
  ["vLLM", vllm, { coder: vllm({ args: ["new"], max_agents: 1 }) }, 2],
  ["vLLM, in what its container does not have", vllm, { coder: vllm({ max_agents: 2, description: "New" }) }, 1],
  ["vLLM, by removal", vllm, { other: remote() }, 1],
  ["Ollama, by removal", ollama, { other: remote() }, 1],
])("a running and a queued task outlast a change to %s", async (_, kind, models, loads) => {
  const host = gpuHost({ models: { coder: kind({ max_agents: 1 }) } });
  const [first] = [host.task("coder", 60_000), host.task("coder", 1000)];
  await host.clock.run(30_000, () => first.state === "working");
  reload(host, { models });
  await host.finish(600_000);
  expect([host.faults, host.tasks.map(({ state, failure }) => failure ?? state)]).toEqual([[], ["done", "done"]]);
  expect(host.loads).toHaveLength(loads);
  await host.clock.run(3_600_000, () => host.scheduler.modelServers.size === 0);
  expect([host.containers.size, host.inOllama.size]).toEqual([0, 0]);
});
