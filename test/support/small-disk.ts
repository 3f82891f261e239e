import { execFileSync } from "node:child_process";
import * as fs from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { removeTree } from "./stack.js";

const SIZE_MIB = 128;
const HOW = `Only root can mount the small disk that this test fills. Make one and name it:
  mkdir /tmp/small && sudo mount -t tmpfs -o size=${SIZE_MIB}m tmpfs /tmp/small && export AGENTBOX_TEST_DISK=/tmp/small`;

function mountOwn() {
  if (process.getuid() !== 0) throw new Error(HOW);
  const root = fs.mkdtempSync(join(tmpdir(), "abx-disk-"));
  execFileSync("mount", ["-t", "tmpfs", "-o", `size=${SIZE_MIB}m`, "tmpfs", root]);
  return root;
}

/** A folder on a file system of about 128 MiB that a test may fill: a new tmpfs, or `AGENTBOX_TEST_DISK`. */
export function smallDisk() {
  const given = process.env.AGENTBOX_TEST_DISK;
  const root = given || mountOwn();
  const { blocks, bsize } = fs.statfsSync(root);
  if (blocks * bsize > SIZE_MIB * 2 ** 20) throw new Error(`${root} is too large to fill. ${HOW}`);
  const dir = fs.realpathSync(fs.mkdtempSync(join(root, "t")));
  fs.chmodSync(dir, 0o755);
  const filler = join(dir, "filler");
  return {
    dir,

    /** Takes all the space but `leaveBytes`. */
    fill(leaveBytes = 0) {
      const { bavail } = fs.statfsSync(dir);
      if (leaveBytes > 0) return fs.appendFileSync(filler, Buffer.alloc(bavail * bsize - leaveBytes));
      for (const chunk of [2 ** 20, 512]) {
        try {
          for (;;) fs.appendFileSync(filler, Buffer.alloc(chunk));
        } catch (error) {
          if (error.code !== "ENOSPC") throw error;
        }
      }
    },

    free: () => fs.rmSync(filler, { force: true }),

    async close() {
      await removeTree(dir);
      if (given) return;
      execFileSync("umount", ["--lazy", root]);
      fs.rmdirSync(root);
    },
  };
}
