import { SANDBOX_UID } from "../../src/contract/names.js";
import { runCli } from "./spawn-cli.js";

const inSandbox = process.getuid() === SANDBOX_UID;

/** Who runs `init`. It refuses the sandbox's uid as an owner, so under `agentbox check` it is told another. */
export const CALLER = inSandbox ? { uid: 1000, gid: 1000 } : { uid: process.getuid(), gid: process.getgid() };
const AS_CALLER = inSandbox && { NODE_OPTIONS: "--import=data:text/javascript,process.getuid=process.getgid=()=>1000" };

/** It finds no package manager unless `env` gives it a PATH, since asking them all takes seconds. */
export const runInit = (args, { cwd, env }) =>
  runCli(["init", "--offline", ...args], { cwd, env: { PATH: "/nonexistent", ...env, ...AS_CALLER } });
