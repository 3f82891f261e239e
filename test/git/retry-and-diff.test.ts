import { afterAll, expect, test, vi } from "vitest";
import { startGitStack } from "../support/git-stack.js";
import { commitFiles, git } from "../support/repos.js";

vi.setConfig({ testTimeout: 120_000 });

const stack = await startGitStack({
  models: { far: { backend: "anthropic", endpoint: "http://127.0.0.1:9", model_name: "far" } },
  default_model: "smoke",
});
afterAll(() => stack.close());

test("a diff names its files as they are, whatever their names and lines", async () => {
  const repo = stack.repo({ old: "same\n", gone: "-- a/forged\n" });
  const names = ["a b.txt", 'q"uote\\d', "line\nbreak", "é.txt", "x b/y"];
  const write = names.map((name) => `printf '++ b/forged\\ndiff --git a/x b/x' > '${name}'`);
  const script = ["mkdir 'x b'", ...write, "printf '\\0\\1' > 'binary é'", "mv old new", "rm gone"];
  const { handle } = await stack.shell(repo, script.join("\n"));
  const read = async (offset?) => (await stack.call("read_diff", { handle, offset })).untrusted.files;
  const files = await read();
  expect(
    files
      .map(({ path, old_path, binary, insertions, deletions }) => [path, old_path ?? binary, insertions, deletions])
      .sort(),
  ).toEqual(
    [
      ...names.map((name) => [name, undefined, 2, 0]),
      ["binary é", true, 0, 0],
      ["new", "old", 0, 0],
      ["gone", undefined, 0, 1],
    ].sort(),
  );
  for (const { path, offset } of files.filter(({ insertions }) => insertions)) {
    const added = ["++ b/forged", "diff --git a/x b/x"].map((text, at) => ({
      type: "added",
      new_number: at + 1,
      text,
    }));
    expect(await read(offset)).toMatchObject([{ path, lines: [{ type: "hunk" }, ...added, { type: "remark" }] }]);
  }
});

test("a retry has the first prompt and its options, begins on today's HEAD, and starts once for one key", async () => {
  const repo = stack.repo();
  const first = await stack.shell(repo, "echo 1 >> made", { label: "Again", checks: "test -e later", max_turns: 7 });
  await stack.followUp(first, "echo 1 > from-follow-up");
  const head = commitFiles(repo, { later: "1\n" });
  const retry = () => stack.cli(["retry", first.handle, "--idempotency-key", "once", "--json"]);
  const { handle } = JSON.parse((await retry()).stdout);
  expect(JSON.parse((await retry()).stdout).handle).toBe(handle);
  const second = await stack.call("dispatch_wait", { handle });
  expect([first.kind, second]).toMatchObject([
    "checks_failed",
    { label: "Again", base: head, checks: { passed: true } },
  ]);
  expect(git(repo, "diff", "--name-only", head, second.branch)).toBe("made");
});

test("a retry keeps a base that was asked for, and refuses a task that runs or needs others", async () => {
  const repo_path = stack.repo();
  const base_ref = git(repo_path, "rev-parse", "HEAD");
  const { handle } = await stack.shell(repo_path, "echo 1 > made", { base_ref });
  commitFiles(repo_path, { later: "1\n" });
  expect(await stack.call("retry_task", { handle })).toMatchObject({ base: base_ref });

  const tasks = [
    { label: "a", task: "exec sleep 600" },
    { task: "true", needs: ["a"] },
  ];
  const batch = await stack.call("delegate_batch", { repo_path, agent: "shell", tasks, wait: "0" });
  const [running, waiting] = batch.tasks.map((result) => ({ handle: result.handle }));
  await expect(stack.call("retry_task", running)).rejects.toThrow("is still running");
  await stack.call("dispatch_cancel", { batch_id: batch.batch_id });
  await stack.call("dispatch_wait", { batch_id: batch.batch_id });
  await expect(stack.call("retry_task", waiting)).rejects.toThrow("needs other tasks");
});

test("a retry is local_only if its task was, though an agent has removed the mark", async () => {
  const repo = stack.repo();
  git(repo, "switch", "-qc", "secret");
  commitFiles(repo, { ".agentbox.yaml": "local_only: true\n" });
  git(repo, "switch", "-q", "-");
  const first = await stack.shell(repo, "rm .agentbox.yaml", { base_ref: "secret" });
  const { handle } = await stack.shell(repo, "echo 1 > b", { base_ref: first.handle });
  await expect(stack.call("retry_task", { handle, model: "far" })).rejects.toMatchObject({ code: "local_only" });
  const again = await stack.call("dispatch_wait", { handle: (await stack.call("retry_task", { handle })).handle });
  const followUp = stack.call("dispatch_continue", { handle: again.handle, prompt: "true", model: "far" });
  await expect(followUp).rejects.toMatchObject({ code: "local_only" });
});

test("a file in which the kept patch ends says that it has more lines", async () => {
  const { handle } = await stack.shell(stack.repo(), "seq -f %010000.0f 2000 > wide");
  const [file] = (await stack.call("read_diff", { handle, offset: 0 })).untrusted.files;
  expect([file.lines.length < 2000, file.more_lines]).toEqual([true, true]);
});
