import { execFile } from "node:child_process";
import { promisify } from "node:util";
import { errorMessage } from "../util/errors.js";
import { printToStderr } from "./output.js";

/** Ends the start of a `Type=notify` unit. Node has no datagram Unix sockets, so systemd's own program sends this. */
export async function reportReadyToSystemd(): Promise<void> {
  if (!process.env.NOTIFY_SOCKET) return;
  // The variable may be meant for another program, and the process works without the report.
  await promisify(execFile)("systemd-notify", ["--ready"]).catch((error: unknown) =>
    printToStderr(`Warning: systemd was not told that this process is ready: ${errorMessage(error)}`),
  );
}
