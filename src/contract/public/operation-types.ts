import type { z } from "zod";
import type { ErrorBody } from "../errors.js";
import type { Progress } from "./results.js";

/** One call of a control API, served as `POST /v1/<name>` with JSON both ways. */
interface Operation {
  request: z.ZodType;
  response: z.ZodType;
}
export type Operations = Record<string, Operation>;

export type RequestOf<O extends Operation> = z.input<O["request"]>;
export type ResponseOf<O extends Operation> = z.output<O["response"]>;

/** A caller that accepts this type gets progress lines, then one line with the result or the error. */
export const NDJSON_MIME = "application/x-ndjson";
export type StreamLine = { progress: Progress } | { result: unknown } | ErrorBody;
