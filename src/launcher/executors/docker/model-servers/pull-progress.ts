import { createInterface } from "node:readline";
import { formatBytes } from "../../../../util/units.js";

interface PullEvent {
  id?: string;
  status?: string;
  progressDetail?: { current?: number; total?: number };
  error?: string;
  errorDetail?: { message?: string };
}

/** Reads a pull to its end, adding up its layers. The engine answers 200 at once, and reports a failure in the stream. */
export async function followPullProgress(
  stream: NodeJS.ReadableStream,
  onProgress: (text: string) => void,
): Promise<void> {
  const layers = new Map<string, { current: number; total: number }>();
  for await (const line of createInterface({ input: stream })) {
    if (!line.trim()) continue;
    const { id = "", status, progressDetail, error, errorDetail } = JSON.parse(line) as PullEvent;
    if (error || errorDetail) throw new Error(errorDetail?.message ?? error);
    const { current = 0, total = layers.get(id)?.total } = progressDetail ?? {};
    if (!total || (status !== "Downloading" && status !== "Download complete")) continue;
    layers.set(id, { current: status === "Downloading" ? current : total, total });
    const sum = (key: "current" | "total"): number => [...layers.values()].reduce((all, one) => all + one[key], 0);
    onProgress(`${formatBytes(sum("current"))} of ${formatBytes(sum("total"))}`);
  }
}
