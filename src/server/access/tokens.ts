import { randomBytes } from "node:crypto";
import { readdirSync, readFileSync, rmSync } from "node:fs";
import { dirname, join } from "node:path";
import { z } from "zod";
import type { DataDirLayout } from "../../config/data-dir-layout.js";
import { AgentboxError } from "../../contract/errors.js";
import { sha256Hex } from "../../util/digest.js";
import { errnoCode } from "../../util/errors.js";
import { ensureDir, syncDir, writeFileDurably } from "../../util/files.js";

const ID_CHARS = 12;

const recordSchema = z.object({
  /** Absent for an admin token that belongs to no user. */
  user: z.string().optional(),
  /** The user's uid when the token was made, so that it does not work for a later user of the same name. */
  uid: z.int().optional(),
  admin: z.boolean(),
  label: z.string().optional(),
  created_at: z.string(),
  /** Absent for a token that never expires. */
  expires_at: z.iso.datetime().optional(),
});
export type TokenRecord = z.output<typeof recordSchema>;
export type TokenGrant = Omit<TokenRecord, "created_at">;
export type ListedToken = TokenRecord & { id: string };

/**
 * The API's tokens, each in a file named by its hash. The server reads the file on every call, so `agentbox token`
 * needs no running server and takes effect at once.
 */
export class ApiTokens {
  readonly #dir: string;

  constructor(layout: DataDirLayout) {
    this.#dir = join(layout.privateDir("server"), "tokens");
  }

  create(grant: TokenGrant): ListedToken & { token: string } {
    const token = `abx_${randomBytes(32).toString("base64url")}`;
    const record = { ...grant, created_at: new Date().toISOString() };
    const hash = sha256Hex(token);
    writeFileDurably(join(ensureDir(this.#dir, 0o700), hash), `${JSON.stringify(record)}\n`);
    // The folder may be new.
    syncDir(dirname(this.#dir));
    return { token, id: hash.slice(0, ID_CHARS), ...record };
  }

  find(token: string): TokenRecord | undefined {
    return this.#read(sha256Hex(token));
  }

  list(): ListedToken[] {
    const listed = this.#hashes().flatMap((hash) => {
      const record = this.#read(hash);
      return record ? [{ id: hash.slice(0, ID_CHARS), ...record }] : [];
    });
    return listed.sort((a, b) => a.created_at.localeCompare(b.created_at));
  }

  /** Takes a token's id, or the token itself, and gives the id. */
  revoke(idOrToken: string): string {
    const hash = this.#hashes().find((each) => each.slice(0, ID_CHARS) === idOrToken || each === sha256Hex(idOrToken));
    if (!hash) throw new AgentboxError("not_found", "There is no such token; `agentbox token list` shows their ids.");
    rmSync(join(this.#dir, hash), { force: true });
    syncDir(this.#dir);
    return hash.slice(0, ID_CHARS);
  }

  #hashes(): string[] {
    try {
      return readdirSync(this.#dir).filter((name) => /^[0-9a-f]{64}$/.test(name));
    } catch (error) {
      if (errnoCode(error) === "ENOENT") return [];
      throw error;
    }
  }

  /** A damaged file grants nothing. */
  #read(hash: string): TokenRecord | undefined {
    try {
      return recordSchema.safeParse(JSON.parse(readFileSync(join(this.#dir, hash), "utf8"))).data;
    } catch (error) {
      if (error instanceof SyntaxError || errnoCode(error) === "ENOENT") return undefined;
      throw error;
    }
  }
}
