import { once } from "node:events";
import { chmodSync, rmSync } from "node:fs";
import type { Server } from "node:net";
import { dirname } from "node:path";
import { ensureDir } from "../util/files.js";

/** The folder is mounted in the sandbox, so only the socket in it is ever replaced. */
export async function listenOnSandboxSocket(server: Server, path: string): Promise<void> {
  ensureDir(dirname(path), 0o755);
  rmSync(path, { force: true });
  await once(server.listen(path), "listening");
  chmodSync(path, 0o666);
}
