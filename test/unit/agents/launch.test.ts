import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { contextWindowLimits } from "../../../src/agents/context-window-limits.js";
import { findAgent, findAgentEventReader } from "../../../src/agents/find-agent.js";
import { appendInstructionsScript } from "../../../src/agents/repository-instructions.js";
import { git, makeRepo } from "../../support/repos.js";

describe("the instructions for Codex, Grok and pi", () => {
  function gathered(files, change = (_) => {}, context_window = 2000) {
    const dir = fs.mkdtempSync(join(tmpdir(), "abx-instructions-"));
    onTestFinished(() => fs.rmSync(dir, { recursive: true }));
    const cwd = join(dir, "repo");
    makeRepo(cwd, files);
    change(cwd);
    execFileSync("/bin/sh", ["-c", `${appendInstructionsScript("../out", { context_window })}; true`], { cwd });
    expect(fs.readdirSync(dir).sort()).toEqual(["out", "repo"]);
    const [, ...parts] = fs.readFileSync(join(dir, "out"), "utf8").split("\n## /workspace/");
    return parts.map((part) => part.trim().split("\n\n"));
  }

  test("come shallowest first, and one that does not fit is named", () => {
    const [top, large] = ["t".repeat(1900), "l".repeat(501)];
    expect(gathered({ "a/b/AGENTS.md": "deep", "a/AGENTS.md": large, "CLAUDE.md": top, "z/AGENT.md": "z" })).toEqual([
      ["CLAUDE.md", top],
      ["a/AGENTS.md", expect.stringContaining("Read it")],
      ["z/AGENT.md", "z"],
      ["a/b/AGENTS.md", "deep"],
    ]);
  });

  test.each([8192, 16_384, 32_768])("leave room to work before compaction starts, in a window of %i", (window) => {
    const sizes = { "AGENTS.md": 2 * window, "CLAUDE.md": window - 100, "a/AGENTS.md": window / 2 };
    const files = Object.fromEntries(Object.entries(sizes).map(([name, size]) => [name, "x".repeat(size)]));
    const parts = gathered(files, undefined, window);
    expect(parts.join().length / 4).toBeLessThan(
      0.625 * contextWindowLimits({ context_window: window }).compactAtTokens,
    );
    expect(parts[1]).toEqual(["CLAUDE.md", files["CLAUDE.md"]]);
  });

  test("leave out copies, overridden and untracked files, and links to what is no file", () => {
    const files = { "AGENTS.md": "top", "a/AGENTS.md": "old", "a/AGENTS.override.md": "new", "b/x": "" };
    const parts = gathered(files, (repo) => {
      fs.symlinkSync("AGENTS.md", join(repo, "CLAUDE.md"));
      fs.symlinkSync("/dev/zero", join(repo, "b/AGENTS.md"));
      git(repo, "add", ".");
      fs.writeFileSync(join(repo, "AGENTS.override.md"), "from set-up");
    });
    expect(parts).toEqual([
      ["AGENTS.md", "top"],
      ["a/AGENTS.override.md", "new"],
    ]);
  });

  test("take a folder's name as text", () => {
    const path = "-$(cd ..; touch ran) * é'/AGENTS.md";
    expect(gathered({ [path]: "odd" })).toEqual([[path, "odd"]]);
  });

  test("are the top folder's where git cannot list them", () => {
    const parts = gathered({ "AGENTS.md": "top" }, (repo) => fs.rmSync(join(repo, ".git"), { recursive: true }));
    expect(parts).toEqual([["AGENTS.md", "top"]]);
  });
});

test.each([
  [undefined, "user,project"],
  ["2.2.0", "user,project"],
  ["2.1.99", "user"],
])("Claude Code %s reads the setting sources %s", (version, sources) => {
  const { argv } = findAgent({ agents: { claude: { version } } }, "claude").launch({ model: {} });
  expect(argv[argv.indexOf("--setting-sources") + 1]).toBe(sources);
  expect(argv.includes("--project-config-root")).toBe(sources !== "user");
});

describe("a running command", () => {
  const call = (name, id = "a") => ({ type: "assistant", message: { content: [{ type: "tool_use", name, id }] } });
  const result = { type: "user", message: { content: [{ type: "tool_result", tool_use_id: "a" }] } };
  const item = (type) => ({ type, item: { type: "command_execution", id: "a" } });
  const step = (state) => ({ type: "step_update", step_type: "tool", tool_name: "run_command", step_index: 1, state });
  const running = (agent, ...events) =>
    events.reduce((at, event) => findAgentEventReader({ agent, builtIn: true })(at, event), {}).running;

  test.each([
    ["claude", call("Bash"), result],
    ["grok", { type: "system" }, { type: "result" }],
    ["codex", item("item.started"), item("item.completed")],
    ["codex", item("item.started"), { type: "turn.completed" }],
    [
      "pi",
      { type: "tool_execution_start", toolName: "bash", toolCallId: "a" },
      { type: "tool_execution_end", toolCallId: "a" },
    ],
    ["antigravity", step("ACTIVE"), step("DONE")],
  ])("of %s is known from its start to its end", (agent, start, end) => {
    expect(running(agent, start)).toHaveLength(1);
    expect(running(agent, start, end)).toBeUndefined();
  });

  test("is no other tool, and the list is bounded", () => {
    expect(running("claude", call("Read"))).toBeUndefined();
    const calls = Array.from({ length: 500 }, (_, n) => call("Bash", `${n}`.padEnd(1000, "x")));
    expect(JSON.stringify(running("claude", ...calls)).length).toBeLessThan(10_000);
  });
});
