import type { Config } from "../config/schema.js";

/**
 * File modes. With `users:`, anyone may connect, since tokens identify callers, but only the service may read the log.
 */
export function apiSocketAndLogModes({ users }: Config): { apiSocket: number; logsDir: number } {
  return users ? { apiSocket: 0o666, logsDir: 0o700 } : { apiSocket: 0o660, logsDir: 0o750 };
}
