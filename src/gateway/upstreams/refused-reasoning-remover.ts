import { createHash } from "node:crypto";
import type { WireProtocol } from "../../config/models.js";
import { type JsonObject, objectOrEmpty, objectsInArray, stringOrEmpty } from "../../util/json.js";
import { THINKING_BINDING_BETA, toolLoopLacksThinking } from "../protocols/messages/fit-request.js";
import { type AnthropicMessage, isThinkingBlock } from "../protocols/messages/message-allow-list.js";
import { MAX_ERROR_BODY_BYTES, readRedactedReply } from "./reply-body.js";
import type { Upstream, UpstreamReply, UpstreamRequest } from "./upstream-interface.js";

/** Few of these refusals have a code of their own, and servers in between pass on only the words. */
const REFUSES_REASONING = new RegExp(
  [
    "invalid `?(signature|data)`? in `?(redacted_)?thinking",
    "thinking`? blocks.{0,60}cannot be modified",
    "corrupted thought signature",
    "invalid_encrypted_content|encrypted.content.{0,200}could not be (verified|decrypted)",
    "not decrypt the provided encrypted_content",
  ].join("|"),
  "i",
);
const REFUSES_BINDING = new RegExp(`block_binding|${THINKING_BINDING_BETA}`);
const REFUSED_MESSAGE = /messages\.(\d+)\.content/;

/** One for the binding setting, one for the reasoning from the refused block on, and one for all reasoning. */
const MAX_RESENDS = 3;
const MAX_REMEMBERED = 20_000;

/** Where a protocol keeps signed or encrypted reasoning. */
interface ReasoningPlace {
  holders(body: JsonObject): JsonObject[];
  list: string;
  /** What makes a block unique, or nothing for a block that is not reasoning. */
  seal(block: JsonObject): unknown;
  /** Makes the request valid again after blocks have been taken out. */
  mend(body: JsonObject): void;
}

const PLACES: Record<WireProtocol, ReasoningPlace> = {
  messages: {
    holders: (body) => objectsInArray(body.messages),
    list: "content",
    seal: (block) => isThinkingBlock(block) && (block.signature ?? block.data),
    mend(body): void {
      const history = (body.messages as AnthropicMessage[]).filter(({ content }) => content.length > 0);
      body.messages = history;
      if (objectOrEmpty(body.thinking).type !== "enabled" || !toolLoopLacksThinking(history)) return;
      Object.assign(body, { thinking: undefined, context_management: undefined });
    },
  },
  chat: {
    holders: (body) => objectsInArray(body.messages),
    list: "reasoning_details",
    seal: (block) => block.signature ?? block.data,
    mend(body): void {
      for (const message of objectsInArray(body.messages)) {
        const emptied = message.reasoning_details && objectsInArray(message.reasoning_details).length === 0;
        if (emptied) Object.assign(message, { reasoning_details: undefined, reasoning: undefined });
      }
    },
  },
  responses: {
    holders: (body) => [body],
    list: "input",
    seal: (item) => item.encrypted_content,
    // OpenAI refuses an item whose id says that reasoning came before it.
    mend(body): void {
      for (const item of objectsInArray(body.input)) {
        if (item.type !== "reasoning" || item.encrypted_content) item.id = undefined;
      }
    },
  },
};

function fingerprint(block: JsonObject, place: ReasoningPlace): string {
  const seal = stringOrEmpty(place.seal(block));
  return seal && createHash("sha256").update(seal).digest("base64");
}

/**
 * Sends a run's request again without the reasoning that its provider refuses, such as thinking from another account or
 * from before a change to the conversation. What was refused stays out of the later requests, so that they keep one
 * prefix, and with it their cache and the thinking that follows. After a restart it is learnt again from one refusal.
 */
export class RefusedReasoningRemover {
  readonly #refused = new Set<string>();
  /** A server in between does not pass on the setting that has Anthropic drop invalid thinking. */
  #refusesBinding = false;

  /** `changes` is given a name for each kind of thing that is left out, for the request log. */
  async send(upstream: Upstream, call: UpstreamRequest, changes: string[]): Promise<UpstreamReply> {
    // The number of the refused message is used once. It misleads if a server in between rearranges the conversation.
    let trustsNumber = call.protocol.name === "messages";
    for (let resends = 0; ; resends++) {
      const sent = this.#amend(call, changes);
      const reply = await upstream.send(sent);
      if (reply.status !== 400 || resends === MAX_RESENDS) return reply;
      const text = await readRedactedReply(reply, MAX_ERROR_BODY_BYTES);
      const refusal = { ...reply, body: [Buffer.from(text)] };
      if (REFUSES_REASONING.test(text)) {
        const from = trustsNumber ? Number(REFUSED_MESSAGE.exec(text)?.[1] ?? 0) : 0;
        trustsNumber = false;
        if (!this.#refuseFrom(sent, from) && !this.#refuseFrom(sent, 0)) return refusal;
      } else if (REFUSES_BINDING.test(text) && sent.headers["anthropic-beta"]?.includes(THINKING_BINDING_BETA)) {
        this.#refusesBinding = true;
      } else return refusal;
    }
  }

  /** Each block's validity rests on those before it, so the later ones go too. False if none was added. */
  #refuseFrom({ body, protocol }: UpstreamRequest, firstHolder: number): boolean {
    const place = PLACES[protocol.name];
    const holders = place.holders(JSON.parse(body.toString())).slice(firstHolder);
    const blocks = holders.flatMap((holder) => objectsInArray(holder[place.list]));
    const fingerprints = blocks.map((block) => fingerprint(block, place)).filter(Boolean);
    const added = fingerprints.slice(0, MAX_REMEMBERED - this.#refused.size);
    for (const each of added) this.#refused.add(each);
    return added.length > 0;
  }

  #amend(call: UpstreamRequest, changes: string[]): UpstreamRequest {
    if (this.#refused.size === 0 && !this.#refusesBinding) return call;
    const body = JSON.parse(call.body.toString()) as JsonObject;
    if (this.#dropRefused(body, PLACES[call.protocol.name])) changes.push("refused_reasoning");
    const headers = { ...call.headers };
    const thinking = objectOrEmpty(body.thinking);
    if (this.#refusesBinding && thinking.block_binding) {
      thinking.block_binding = undefined;
      const betas = headers["anthropic-beta"]?.split(",").filter((beta) => beta !== THINKING_BINDING_BETA) ?? [];
      if (betas.length > 0) headers["anthropic-beta"] = betas.join(",");
      else delete headers["anthropic-beta"];
      changes.push("refused_block_binding");
    }
    return { ...call, headers, body: Buffer.from(JSON.stringify(body)) };
  }

  #dropRefused(body: JsonObject, place: ReasoningPlace): boolean {
    let dropped = false;
    for (const holder of place.holders(body)) {
      const blocks = objectsInArray(holder[place.list]);
      const kept = blocks.filter((block) => !this.#refused.has(fingerprint(block, place)));
      if (kept.length === blocks.length) continue;
      holder[place.list] = kept;
      dropped = true;
    }
    if (dropped) place.mend(body);
    return dropped;
  }
}
