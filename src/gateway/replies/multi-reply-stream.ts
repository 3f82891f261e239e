import { textPart } from "../protocols/neutral-form.js";
import type { Protocol } from "../protocols/protocol-interface.js";
import type { ReplyMeta, ReplyWriter } from "../protocols/reply-events.js";

/**
 * Lets one stream carry several of the model's replies. An agent that reads live has already seen the text of a reply
 * that stopped early, so that reply cannot be replaced. Its end is left out instead, and the next reply goes on from it.
 */
export class MultiReplyStream {
  /** The agent's protocol, with writers that join. Translate the request with this one. */
  readonly protocol: Protocol;
  /** The writer of a reply whose end was left out. */
  #open: ReplyWriter | undefined;
  readonly #client: Protocol;
  readonly #willGoOn: () => boolean;

  /** `willGoOn` is called at the end of each reply. */
  constructor(client: Protocol, willGoOn: () => boolean) {
    this.#client = client;
    this.#willGoOn = willGoOn;
    this.protocol = { ...client, createWriter: (head): ReplyWriter => this.#createWriter(head) };
  }

  /** Whether the agent is waiting for the rest of a reply. */
  get isOpen(): boolean {
    return this.#open !== undefined;
  }

  #createWriter(head: ReplyMeta): ReplyWriter {
    const earlier = this.#open;
    const writer = earlier ?? this.#client.createWriter(head);
    this.#open = undefined;
    return {
      start: (): string => (earlier ? writer.write(textPart("\n\n")) : writer.start()),
      write: (event): string => writer.write(event),
      end: (ending): string => {
        if (!this.#willGoOn()) return writer.end(ending);
        this.#open = writer;
        return "";
      },
    };
  }
}
