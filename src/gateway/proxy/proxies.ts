import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { MAX_REFUSED_HOSTS, parseHostRule, refusedHostSchema } from "../../contract/config/setup.js";
import { runIdSchema } from "../../contract/names.js";
import { writeFileDurably } from "../../shared/files.js";
import { KeyedMutex } from "../../shared/keyed-mutex.js";
import type { ServiceContext } from "../../shared/service.js";
import { ProxyServer } from "./proxy-server.js";

const SUFFIX = ".proxy";
/** Beyond `setup.timeout`, for the checkout before the sandbox starts. */
const SPARE_MS = 30 * 60_000;

const recordSchema = z.object({ open: z.boolean(), expires_at: z.number(), refused: z.array(refusedHostSchema) });
type ProxyRecord = z.output<typeof recordSchema>;

/** The set-up proxies. Each has a record on disk, which outlives its closing so that a repeat gets the same answer. */
export class Proxies {
  readonly #context: ServiceContext;
  readonly #records = new Map<string, ProxyRecord>();
  readonly #servers = new Map<string, ProxyServer>();
  readonly #turns = new KeyedMutex();

  constructor(context: ServiceContext) {
    this.#context = context;
  }

  async recover(): Promise<void> {
    for (const file of readdirSync(this.#context.layout.privateDir("gateway"))) {
      const run = file.slice(0, -SUFFIX.length);
      if (!file.endsWith(SUFFIX) || !runIdSchema.safeParse(run).success) continue;
      try {
        const record = recordSchema.parse(JSON.parse(readFileSync(this.#file(run), "utf8")));
        this.#records.set(run, record);
        if (record.open && record.expires_at > Date.now()) await this.#listen(run);
      } catch (err) {
        this.#context.log.error({ err, run }, "cannot recover a proxy");
        rmSync(this.#file(run), { force: true });
      }
    }
  }

  open(run: string): Promise<void> {
    return this.#turns.run(run, async () => {
      const known = this.#records.get(run);
      const expires_at = Date.now() + this.#context.config.setup.timeout + SPARE_MS;
      this.#save(run, { open: true, expires_at, refused: known?.open ? known.refused : [] });
      if (!this.#servers.has(run)) await this.#listen(run);
    });
  }

  /** Gives the hosts that were refused. The folder of a run that has no open proxy may be a model socket's, and stays. */
  close(run: string): Promise<string[]> {
    return this.#turns.run(run, () => this.#close(run));
  }

  /** The runs whose proxy is open, after dropping those that have outlived any set-up. */
  async sweep(): Promise<string[]> {
    for (const run of [...this.#records.keys()]) {
      await this.#turns.run(run, () => {
        if ((this.#records.get(run)?.expires_at ?? 0) > Date.now()) return;
        this.#close(run);
        rmSync(this.#file(run), { force: true });
        this.#records.delete(run);
      });
    }
    return [...this.#records].filter(([, { open }]) => open).map(([run]) => run);
  }

  /** The records stay open, and the folders in place, for the next process. */
  stop(): void {
    for (const server of this.#servers.values()) server.close();
  }

  #close(run: string): string[] {
    const record = this.#records.get(run);
    if (record?.open) {
      this.#servers.get(run)?.close();
      this.#servers.delete(run);
      rmSync(this.#context.layout.socketDir(run), { recursive: true, force: true });
      this.#save(run, { ...record, open: false });
    }
    return record?.refused ?? [];
  }

  async #listen(run: string): Promise<void> {
    const rules = this.#context.config.setup.allow_hosts.flatMap((text) => parseHostRule(text) ?? []);
    const server = new ProxyServer(rules, (host) => this.#noteRefused(run, host), this.#context.log);
    await server.listen(this.#context.layout.modelSocket(run));
    this.#servers.set(run, server);
  }

  #noteRefused(run: string, host: string): void {
    const record = this.#records.get(run);
    if (!record || record.refused.includes(host) || record.refused.length >= MAX_REFUSED_HOSTS) return;
    record.refused.push(host);
    try {
      this.#save(run, record);
    } catch (err) {
      this.#context.log.warn({ err, run }, "cannot record a refused host");
    }
  }

  #save(run: string, record: ProxyRecord): void {
    writeFileDurably(this.#file(run), JSON.stringify(record));
    this.#records.set(run, record);
  }

  #file(run: string): string {
    return join(this.#context.layout.privateDir("gateway"), `${run}${SUFFIX}`);
  }
}
