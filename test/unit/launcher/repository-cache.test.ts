import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { ConversationObjectStore } from "../../../src/launcher/repositories/object-store.js";
import { RepositoryCache, repositoryCacheKey } from "../../../src/launcher/repositories/pack-and-workspace-cache.js";
import { RefDigestCache } from "../../../src/launcher/repositories/ref-digest-cache.js";
import { writeFiles } from "../../support/repos.js";

function setUp(maxBytes) {
  const dir = fs.mkdtempSync(join(tmpdir(), "agentbox-cache-"));
  onTestFinished(() => fs.rmSync(dir, { recursive: true }));
  const root = join(dir, "cache");
  const cache = new RepositoryCache(root, maxBytes);
  const put = (key, bytes, usedAt = Date.now()) => {
    writeFiles(dir, { "run/file": key });
    cache.putWorkspace(key, { commit: key }, join(dir, "run"), bytes);
    const entry = fs.readdirSync(root).find((name) => name.startsWith(key));
    fs.utimesSync(join(root, entry, "record"), new Date(usedAt), new Date(usedAt));
    return join(root, entry);
  };
  return { dir, root, cache, put, take: (key) => cache.takeWorkspace(key, join(dir, `taken-${key}`), () => true) };
}

test("a workspace is given out once, and only for its user, repository and branch", () => {
  const { put, take } = setUp(100);
  const key = repositoryCacheKey("ann", "/a", "main");
  put(key, 1);
  const others = [
    repositoryCacheKey("bob", "/a", "main"),
    repositoryCacheKey("ann", "/b", "main"),
    repositoryCacheKey("ann", "/a", "dev"),
  ];
  expect([...others, key, key].map(take)).toEqual([undefined, undefined, undefined, { commit: key }, undefined]);
});

test("eviction takes the oldest, what a crash or a reboot left, and nothing that is in use", () => {
  const { dir, root, cache, put, take } = setUp(100);
  put("used", 90);
  take("used");
  const gone = [put("old", 50, Date.now() - 2000), put("rebooted", 1, 0), join(root, "half-made")];
  fs.mkdirSync(gone[2]);
  put("new", 60);
  expect(cache.evict().sort()).toEqual(gone.sort());
  expect(["old", "rebooted", "new"].map(take)).toEqual([undefined, undefined, { commit: "new" }]);
  expect(fs.readFileSync(join(dir, "taken-used/file"), "utf8")).toBe("used");
});

test("a copy keeps its refs, and one from a release that had none is not used", () => {
  const { dir, cache } = setUp(100);
  const refs = { packed: "\xff", abbrev: 8 };
  cache.putPacks("new", { commit: "a", refsDigest: "d" }, dir, refs);
  cache.putPacks("old", { commit: "a" }, dir, refs);
  expect([cache.findPacks("new").refs, cache.findPacks("old")]).toEqual([refs, undefined]);
});

test("a result has the refs of its own base, and none if an earlier release copied that", () => {
  const { dir } = setUp(100);
  const folder = new ConversationObjectStore({ dataDir: dir, privateDir: () => dir }, { user: "ann", handle: "h" });
  for (const base of ["a1", "b1"]) folder.recordRefs(base, { packed: base });
  folder.recordCommit("collected", "a2", { warnings: [], base: folder.findBase("a1") });
  folder.recordCommit("collected", "a3", { warnings: [], base: folder.findBase("a2") });
  folder.recordCommit("collected", "c2", { warnings: [] });
  expect(["a3", "b1", "c2"].map((commit) => folder.readRefs(commit).packed)).toEqual(["a1", "b1", ""]);
});

test("a slow reading of the refs does not replace a later one", () => {
  const digests = new RefDigestCache();
  const [slow, later] = [digests.begin("ann"), digests.begin("ann")];
  later("/a", "new");
  slow("/a", "old");
  expect([digests.latest("ann", "/a"), digests.latest("bob", "/a")]).toEqual(["new", undefined]);
});
