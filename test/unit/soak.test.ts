import { expect, test } from "vitest";
import { findLeaks } from "../../scripts/soak/find-leaks.js";

const FIRST = {
  delegations: 200,
  memory_mib: { server: 80 },
  open_files: { server: 30 },
  containers: 0,
  volumes: 0,
  disk_kib: { retained: 20_000, other: 100 },
};
const LAST = { ...FIRST, delegations: 1000, disk_kib: { retained: 90_000, other: 100 } };

test("retained records may grow", () => expect(findLeaks(FIRST, LAST)).toEqual([]));

test.each([
  [{ memory_mib: { server: 93 } }, "the server's gain in memory (MiB) is 13, and may be 12"],
  [{ memory_mib: { server: 401 } }, "the memory of all three (MiB) is 401, and may be 400"],
  [{ open_files: { server: 31 } }, "the server's gain in open files is 1, and may be 0"],
  [{ containers: 1 }, "the number of containers is 1, and may be 0"],
  [{ volumes: 1 }, "the number of volumes is 1, and may be 0"],
  [
    { disk_kib: { retained: 90_000, other: 3300 } },
    "the gain in disk outside the records (KiB) is 3200, and may be 512",
  ],
  [{ disk_kib: { retained: 220_000, other: 100 } }, "the gain in retained records (KiB) is 200000, and may be 160000"],
])("%j is not level", (change, violation) => {
  expect(findLeaks(FIRST, { ...LAST, ...change })).toContain(violation);
});
