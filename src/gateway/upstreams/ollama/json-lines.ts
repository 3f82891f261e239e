import { StringDecoder } from "node:string_decoder";
import { isObject, type JsonObject, parseObject } from "../../../util/json.js";
import { MAX_REPLY_BYTES } from "../reply-body.js";
import type { UpstreamReply } from "../upstream.js";

/** The objects of a body that has one on each line, as many at a time as have arrived. */
export async function* readJsonLines(body: UpstreamReply["body"]): AsyncGenerator<JsonObject[]> {
  const decoder = new StringDecoder("utf8");
  const parse = (lines: string[]): JsonObject[] => lines.map(parseObject).filter(isObject);
  let rest = "";
  for await (const chunk of body) {
    const lines = decoder.write(chunk).split("\n");
    lines[0] = rest + lines[0];
    rest = lines.pop() ?? "";
    if (rest.length > MAX_REPLY_BYTES) throw new Error("the reply is too large");
    yield parse(lines);
  }
  yield parse([rest]);
}
