import { createRequire, Module } from "node:module";
import type Dockerode from "dockerode";

const require = createRequire(import.meta.url);

/** Has a module that exports one function load at that function's first call. One that has moved loads as usual. */
function defer(name: string): void {
  let path: string;
  try {
    path = createRequire(require.resolve("dockerode")).resolve(name);
  } catch {
    return;
  }
  const standIn = new Module(path);
  standIn.loaded = true;
  standIn.exports = (...args: unknown[]): unknown => {
    if (require.cache[path] === standIn) delete require.cache[path];
    return require(path)(...args);
  };
  require.cache[path] ??= standIn;
}

// dockerode would load gRPC for BuildKit and an SSH client for `ssh://` engines at once: 6 MiB that a launcher never uses.
defer("./session.js");
defer("docker-modem/lib/ssh.js");

export const Docker: typeof Dockerode = require("dockerode");
export type Docker = Dockerode;
