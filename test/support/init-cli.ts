import { vi } from "vitest";
import { SANDBOX_UID } from "../../src/contract/identifiers.js";
import { runCliInProcess } from "./in-process-cli.js";

/** Who runs `init`. It refuses the sandbox's uid as an owner, so under `agentbox check` it is told another. */
export const CALLER =
  process.getuid() === SANDBOX_UID ? { uid: 1000, gid: 1000 } : { uid: process.getuid(), gid: process.getgid() };

/** It finds no package manager unless `env` gives it a PATH, since asking them all takes seconds. */
export async function runInit(args, { cwd, env }) {
  using _uid = vi.spyOn(process, "getuid").mockReturnValue(CALLER.uid);
  using _gid = vi.spyOn(process, "getgid").mockReturnValue(CALLER.gid);
  return await runCliInProcess(["init", "--offline", ...args], { cwd, env: { PATH: "/nonexistent", ...env } });
}
