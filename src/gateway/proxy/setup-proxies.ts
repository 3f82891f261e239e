import { readdirSync, readFileSync, rmSync } from "node:fs";
import { join } from "node:path";
import { z } from "zod";
import { registriesForUser } from "../../config/setup-and-registries.js";
import { runIdSchema } from "../../contract/identifiers.js";
import type { GatewayApi } from "../../contract/internal/gateway-api.js";
import { MAX_REFUSED_HOSTS, parseHostRule, refusedHostNameSchema } from "../../contract/internal/host-rules.js";
import type { ServiceContext } from "../../service/start-service.js";
import { ensureDir, writeFileDurably } from "../../util/files.js";
import { KeyedMutex } from "../../util/keyed-mutex.js";
import { makeProxyCertificates, type ProxyCertificates, proxyCertificatesSchema } from "./certificates.js";
import { PrivateRegistries } from "./private-registries.js";
import { SetupProxyServer } from "./proxy-server.js";
import { registryUrls } from "./registry-match.js";

/** Set-up trusts this file of its socket's folder, if it is there. */
const AUTHORITY_FILE = "ca.pem";
const SUFFIX = ".proxy";
/** Beyond `setup.timeout`, for the checkout before the sandbox starts. */
const SPARE_MS = 30 * 60_000;

const recordSchema = z.object({
  open: z.boolean(),
  expires_at: z.number(),
  refused: z.array(refusedHostNameSchema),
  registry_problems: z.array(z.string()).default([]),
  user: z.string().optional(),
  /** Kept while it is open, since a running set-up goes on trusting them after a restart. */
  certificates: proxyCertificatesSchema.optional(),
});
type ProxyRecord = z.output<typeof recordSchema>;

/** What a set-up could not reach. */
type SetupProxyReport = z.output<GatewayApi["close_proxy"]["response"]>;

/** The set-up proxies. Each has a record on disk, which outlives its closing so that a repeat gets the same answer. */
export class SetupProxies {
  readonly #context: ServiceContext;
  readonly #records = new Map<string, ProxyRecord>();
  readonly #servers = new Map<string, SetupProxyServer>();
  readonly #mutex = new KeyedMutex();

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

  open(run: string, user: string | undefined): Promise<void> {
    return this.#mutex.run(run, async () => {
      const known = this.#records.get(run);
      const expires_at = Date.now() + this.#context.config.setup.timeout + SPARE_MS;
      const record = known?.open
        ? known
        : { open: true, refused: [], registry_problems: [], user, certificates: await this.#certificatesFor(user) };
      this.#save(run, { ...record, expires_at });
      if (!this.#servers.has(run)) await this.#listen(run);
    });
  }

  /** The folder of a run that has no open proxy may be a model socket's, and stays. */
  close(run: string): Promise<SetupProxyReport> {
    return this.#mutex.run(run, () => this.#close(run));
  }

  /** The runs whose proxy is open, after dropping those that have outlived any set-up. */
  async closeExpired(): Promise<string[]> {
    for (const run of [...this.#records.keys()]) {
      await this.#mutex.run(run, () => {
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

  #close(run: string): SetupProxyReport {
    const record = this.#records.get(run);
    if (record?.open) {
      this.#servers.get(run)?.close();
      this.#servers.delete(run);
      rmSync(this.#context.layout.socketDir(run), { recursive: true, force: true });
      this.#save(run, { ...record, open: false, certificates: undefined });
    }
    return { refused_hosts: record?.refused ?? [], registry_problems: record?.registry_problems ?? [] };
  }

  async #certificatesFor(user: string | undefined): Promise<ProxyCertificates | undefined> {
    const urls = registriesForUser(this.#context.config, user).flatMap(([, registry]) => registryUrls(registry));
    const hosts = urls.filter(({ protocol }) => protocol === "https:").map(({ hostname }) => hostname);
    return hosts.length > 0 ? await makeProxyCertificates(hosts) : undefined;
  }

  async #listen(run: string): Promise<void> {
    const { config, layout, log } = this.#context;
    const { user, certificates } = this.#records.get(run) ?? {};
    const rules = config.setup.allow_hosts.flatMap((text) => parseHostRule(text) ?? []);
    const registries = new PrivateRegistries({
      registries: registriesForUser(config, user),
      certificates,
      caBundle: config.setup.ca_bundle,
      onProblem: (sentence): void => {
        if (this.#addToRecord(run, "registry_problems", sentence)) log.warn({ run }, sentence);
      },
    });
    if (certificates) {
      writeFileDurably(join(ensureDir(layout.socketDir(run), 0o755), AUTHORITY_FILE), certificates.authority, 0o644);
    }
    const server = new SetupProxyServer(rules, registries, (host) => this.#addToRecord(run, "refused", host), log);
    await server.listen(layout.modelSocket(run));
    this.#servers.set(run, server);
  }

  /** Adds to one of a record's bounded lists, and says whether the entry is new. */
  #addToRecord(run: string, list: "refused" | "registry_problems", entry: string): boolean {
    const record = this.#records.get(run);
    if (!record || record[list].includes(entry) || record[list].length >= MAX_REFUSED_HOSTS) return false;
    record[list].push(entry);
    try {
      this.#save(run, record);
    } catch (err) {
      this.#context.log.warn({ err, run }, "cannot record what a set-up could not reach");
    }
    return true;
  }

  #save(run: string, record: ProxyRecord): void {
    writeFileDurably(this.#file(run), JSON.stringify(record));
    this.#records.set(run, record);
  }

  #file(run: string): string {
    return join(this.#context.layout.privateDir("gateway"), `${run}${SUFFIX}`);
  }
}
