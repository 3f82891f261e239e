import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { dataDirLayout } from "../../../dist/config/data-dir-layout.js";
import { testExecutorConformance } from "../../support/executor-conformance.js";
import { MemoryExecutor } from "../../support/memory-executor.js";
import { MemoryRepositories } from "../../support/memory-repositories.js";

testExecutorConformance(async (files) => {
  const layout = dataDirLayout(mkdtempSync(join(tmpdir(), "abx-")));
  const repositories = new MemoryRepositories();
  const executor = new MemoryExecutor(layout, repositories);
  const { repository, commit } = await repositories.resolve({ path: repositories.create("/repos/app", files) });
  return {
    executor,
    layout,
    snapshot: (conversation) => repositories.snapshot({ ...conversation, repository, commit }).then(() => commit),
    script: (kind, { append = {}, show, print = "", hang, exit }) =>
      executor.define(kind, async (sandbox) => {
        for (const [path, text] of Object.entries(append)) sandbox.write(path, (sandbox.read(path) ?? "") + text);
        sandbox.print((show ? sandbox.read(show) : "") + print);
        if (hang) await sandbox.untilReleased();
        return exit;
      }),
    close() {
      executor.close();
      rmSync(layout.dataDir, { recursive: true });
    },
  };
});
