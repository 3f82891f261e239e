import { type JsonObject, objectOrEmpty } from "../../util/json.js";
import type { RequestRemovalCounts } from "./allow-list.js";
import type { TargetModel } from "./protocol-interface.js";

const IMAGES = new Set<unknown>(["image", "image_url", "input_image"]);

function isPdf({ type, source }: JsonObject): boolean {
  return type === "file" || type === "input_file" || (type === "document" && objectOrEmpty(source).type === "base64");
}

/** For a text-only model, puts a note in the place of each image and PDF in a rebuilt history of any protocol. */
export function hideMediaFromTextModel(entries: object[], target: TargetModel, removed: RequestRemovalCounts): void {
  if (target.vision !== false) return;
  for (const entry of entries as JsonObject[]) {
    const parts = entry.content ?? entry.output ?? objectOrEmpty(entry.source).content;
    if (!Array.isArray(parts)) continue;
    for (const [index, part] of (parts as JsonObject[]).entries()) {
      if (!IMAGES.has(part.type) && !isPdf(part)) continue;
      removed.add("block", part.type);
      const text = `[${isPdf(part) ? "A PDF" : "An image"} was left out here: this model reads only text.]`;
      parts[index] = { type: String(part.type).startsWith("input_") ? "input_text" : "text", text };
    }
    hideMediaFromTextModel(parts, target, removed);
  }
}
