import { mkdtempSync, realpathSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { RELEASES, unpackRelease } from "../support/releases.js";
import { git } from "../support/repos.js";
import { removeTree, startStack } from "../support/stack.js";

test.each(RELEASES)(
  "the tasks that %s left run and continue, with their dependencies and sessions",
  async (release) => {
    const dir = realpathSync(mkdtempSync(join(tmpdir(), "abx-")));
    onTestFinished(() => removeTree(dir));
    const { models, handles } = unpackRelease(release, dir);
    await using stack = await startStack({
      dataDir: join(dir, "data"),
      config: { models, repos_root: join(dir, "repos") },
    });
    const ended = (handle) => stack.call("dispatch_wait", { handle });
    const follow = (handle, prompt) => stack.call("dispatch_continue", { handle, prompt }).then(() => ended(handle));

    const [interrupted, queued, continued, resumed] = await Promise.all([
      ended(handles.interrupted),
      ended(handles.queued),
      follow(handles.continuable, "git show HEAD:first.txt | cat - deps/answer > second.txt"),
      follow(handles.session, "Say it again."),
    ]);
    expect(interrupted).toMatchObject({ state: "failed", kind: "interrupted" });
    for (const result of [queued, continued]) {
      expect(result).toMatchObject({ state: "completed", checks: { passed: true }, warnings: [] });
    }
    const project = join(dir, "repos/repo-2");
    expect(git(project, "show", `${queued.branch}:queued.txt`)).toBe("42");
    expect(git(project, "show", `${continued.branch}:second.txt`)).toBe("42\n42");
    // The scripted model has one turn, so it says this only to an agent that sends the earlier answer back.
    expect(resumed).toMatchObject({ state: "completed", untrusted: { report: "The script has ended." } });
    expect(resumed.warnings.map(({ code }) => code)).not.toContain("new_session");

    const { items, warnings } = await stack.call("read_review");
    expect(items.find(({ id }) => id === handles.continuable).branch.verdict).toBe("passed");
    // The fixture does not keep its batch's repository.
    expect(warnings.filter(({ message }) => !message.includes("agentbox-batch/repo"))).toEqual([]);
    for (const { id: handle, title, branch } of items) {
      expect(await stack.call("read_conversation", { handle })).toMatchObject({ title });
      if (!branch?.changes || branch.gone) continue;
      const { files } = (await stack.call("read_diff", { handle, whole_branch: true })).untrusted;
      expect(files).toHaveLength(branch.changes.files);
    }
  },
);
