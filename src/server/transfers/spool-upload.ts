import { open } from "node:fs/promises";
import type { IncomingMessage } from "node:http";
import { PassThrough } from "node:stream";
import { finished } from "node:stream/promises";
import { AgentboxError } from "../../contract/errors.js";
import { MAX_PACK_HEADER_BYTES, type UploadHeader, uploadHeaderSchema } from "../../contract/public/upload-api.js";
import { parseRequest } from "../../contract/validate.js";
import type { DiskSettings } from "../../service/free-space.js";
import { parseJson } from "../../util/json.js";
import { formatBytes, MIB } from "../../util/units.js";
import { assertFreeSpace } from "../lifecycle/disk-full-errors.js";

const DISK_CHECK_BYTES = 4 * MIB;

const cutShort = (): AgentboxError => new AgentboxError("upload_refused", "The upload was cut short; send it again.");

function tooLarge(limit: number): AgentboxError {
  const sentence = `The upload is over limits.upload (${formatBytes(limit)}); use a shallow clone, or ask an admin to raise the limit.`;
  return new AgentboxError("too_large", sentence);
}

function parseHeader(line: Buffer): UploadHeader {
  const value = parseJson(line.toString());
  if (value === undefined) throw new AgentboxError("invalid_request", "An upload must begin with one line of JSON.");
  const header = parseRequest(uploadHeaderSchema, value);
  const digits = header.object_format === "sha1" ? 40 : 64;
  const ids = [header.commits, header.shallow ?? [], Object.values({ ...header.tags, ...header.branches })].flat();
  if (ids.every((id) => id.length === digits)) return header;
  throw new AgentboxError(
    "invalid_request",
    `Every id of a ${header.object_format} upload must have ${digits} digits.`,
  );
}

async function writePack(
  settings: DiskSettings,
  body: AsyncIterable<Buffer>,
  write: (bytes: Buffer) => Promise<void>,
): Promise<{ header: UploadHeader; bytes: number }> {
  const limit = settings.config.limits.upload;
  const line: Buffer[] = [];
  let header: UploadHeader | undefined;
  let [lineBytes, bytes, checkedAt] = [0, 0, 0];
  for await (let chunk of body) {
    if (!header) {
      const end = chunk.indexOf("\n");
      line.push(end < 0 ? chunk : chunk.subarray(0, end));
      lineBytes += end < 0 ? chunk.length : end;
      if (lineBytes > MAX_PACK_HEADER_BYTES) {
        const sentence = `The upload's first line is over ${formatBytes(MAX_PACK_HEADER_BYTES)}; send fewer tags.`;
        throw new AgentboxError("too_large", sentence);
      }
      if (end < 0) continue;
      header = parseHeader(Buffer.concat(line));
      chunk = chunk.subarray(end + 1);
    }
    bytes += chunk.length;
    if (bytes > limit) throw tooLarge(limit);
    await write(chunk);
    if (bytes - checkedAt < DISK_CHECK_BYTES) continue;
    assertFreeSpace(settings);
    checkedAt = bytes;
  }
  if (!header) throw cutShort();
  return { header, bytes };
}

/** Reads an upload's header, and writes its pack to `path`, within the limits on bytes, time and free space. */
export async function spoolUpload(
  settings: DiskSettings,
  request: IncomingMessage,
  path: string,
): Promise<{ header: UploadHeader; bytes: number }> {
  const { upload, upload_timeout } = settings.config.limits;
  if (Number(request.headers["content-length"]) > upload + MAX_PACK_HEADER_BYTES) throw tooLarge(upload);
  assertFreeSpace(settings);
  const file = await open(path, "r+");
  // The request itself is never destroyed, since its connection must still carry the refusal.
  const body = request.pipe(new PassThrough());
  finished(request).catch(() => body.destroy(cutShort()));
  const sentence = "The upload took longer than limits.upload_timeout; use a shallow clone or a faster connection.";
  const timer = setTimeout(() => body.destroy(new AgentboxError("upload_refused", sentence)), upload_timeout);
  try {
    return await writePack(settings, body, (bytes) => file.appendFile(bytes));
  } finally {
    clearTimeout(timer);
    request.unpipe(body);
    await file.close();
  }
}
