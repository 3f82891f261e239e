import type { Config } from "../config/schema.js";

/** With `users:`, anyone may connect, since a token says who they are, and the log of them all is the admin's alone. */
export function accessModes({ users }: Config): { apiSocket: number; logsDir: number } {
  return users ? { apiSocket: 0o666, logsDir: 0o700 } : { apiSocket: 0o660, logsDir: 0o750 };
}
