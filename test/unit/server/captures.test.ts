import { expect, test } from "vitest";
import { dataDirLayout } from "../../../src/config/data-dir-layout.js";
import { removeFilesUnlessStored, removeUnstoredTaskFiles } from "../../../src/server/maintenance/remove-orphans.js";
import { testFolder } from "../../support/api-double.js";

test("a capture that was never accepted is swept once, and one under way or accepted is not", async () => {
  const [stored, forgotten] = [new Map(), []];
  const context = {
    layout: dataDirLayout(testFolder()),
    store: { conversations: { find: (handle) => stored.get(handle) } },
    launcher: async (_, ref) => forgotten.push(ref),
  };
  const away = { ...context, launcher: () => Promise.reject(new Error("away")) };
  const refuse = () => Promise.reject(new Error("refused"));
  await expect(removeFilesUnlessStored(away, { user: "u", handle: "lost" }, refuse)).rejects.toThrow("refused");
  await removeFilesUnlessStored(context, { user: "u", handle: "kept" }, async () => {
    await removeUnstoredTaskFiles(context, undefined);
    stored.set("kept", {});
  });
  await removeUnstoredTaskFiles(context, undefined);
  expect(forgotten).toEqual([{ user: "u", handle: "lost" }]);
});
