import { readSecret } from "../../config/read-secret.js";
import type { Config } from "../../config/schema.js";
import { type RegistryConfig, registrySecretSource } from "../../config/setup-and-registries.js";
import {
  type Diagnostic,
  diagnosticFromError,
  okDiagnostic,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import { LOOPBACK_HOST_PATTERN } from "../upstreams/http-pools.js";
import { MIN_SECRET_LENGTH } from "../upstreams/redact-secrets.js";
import { registryUrls } from "./registry-match.js";

export interface RegistryLogin {
  /** The value of the Authorization header. */
  header: string;
  /** What must not come back from the registry. */
  secrets: string[];
  /** The secret could be an ordinary word, so by itself it is not looked for: that would damage packages. */
  isShort: boolean;
}

export function readRegistryLogin(name: string, registry: RegistryConfig): RegistryLogin {
  const { username } = registry;
  const secret = readSecret(
    `The registry ${name}`,
    username ? "password" : "token",
    registrySecretSource(registry),
    "invalid_config",
  );
  const isShort = secret.length < MIN_SECRET_LENGTH;
  const encoded = username && Buffer.from(`${username}:${secret}`).toString("base64");
  const header = encoded ? `Basic ${encoded}` : `Bearer ${secret}`;
  const parts = [secret, encoded || ""].filter(({ length }) => length >= MIN_SECRET_LENGTH);
  return { header, secrets: [header, ...parts], isShort };
}

const FILL = "x";
const HTML: Record<string, string> = { "&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;", "'": "&#39;" };

/** The characters of a base64 text that depend on `secret` alone, for each of the three offsets that it may have. */
function inBase64(secret: string, encoding: "base64" | "base64url"): string[] {
  return [0, 1, 2].map((offset) => {
    const bytes = Buffer.concat([Buffer.alloc(offset), Buffer.from(secret)]);
    return bytes.toString(encoding).slice(Math.ceil((offset * 4) / 3), Math.floor((bytes.length * 4) / 3));
  });
}

function encodedForms(secret: string): string[] {
  const json = JSON.stringify(secret).slice(1, -1);
  // Every way of escaping leaves letters and digits alone, so this finds the ways that are not listed. A word
  // with no digit could be an ordinary one.
  const [longestWord = ""] = secret
    .split(/[^A-Za-z0-9]+/)
    .filter((word) => /\d/.test(word))
    .sort((a, b) => b.length - a.length);
  const derived = [
    ...[json, json.replaceAll("/", "\\/"), encodeURIComponent(secret), Buffer.from(secret).toString("hex")],
    ...[secret.replace(/[&<>"']/g, (char) => HTML[char] ?? char), longestWord],
    ...[...inBase64(secret, "base64"), ...inBase64(secret, "base64url")],
  ];
  return [secret, ...derived.filter((text) => text.length >= MIN_SECRET_LENGTH)];
}

/** Overwrites a login wherever a registry repeats it. Lengths stay the same, so Content-Length stays true. */
export class LoginMasker {
  readonly #spellings: Buffer[];
  readonly #longest: number;

  constructor(secrets: string[]) {
    this.#spellings = [...new Set(secrets.flatMap(encodedForms))].map((text) => Buffer.from(text));
    this.#longest = Math.max(...this.#spellings.map(({ length }) => length));
  }

  /** A header's value, which Node gives as Latin-1. */
  header(value: string): string {
    return this.#masked(Buffer.from(value, "latin1")).toString("latin1");
  }

  /** Holds back the end of each piece, since a login may go on in the next. */
  async *body(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
    let [held, heldMasked]: [Buffer, Buffer] = [Buffer.alloc(0), Buffer.alloc(0)];
    for await (const piece of pieces) {
      const bytes = Buffer.concat([held, piece]);
      const masked = this.#masked(bytes, Buffer.concat([heldMasked, piece]));
      const end = Math.max(0, bytes.length - this.#longest + 1);
      [held, heldMasked] = [bytes.subarray(end), masked.subarray(end)];
      if (end > 0) yield masked.subarray(0, end);
    }
    yield heldMasked;
  }

  /** Searches the untouched bytes, since one spelling may overlap another. */
  #masked(bytes: Buffer, copy: Buffer = Buffer.from(bytes)): Buffer {
    for (const spelling of this.#spellings) {
      for (let at = bytes.indexOf(spelling); at >= 0; at = bytes.indexOf(spelling, at + 1)) {
        copy.fill(FILL, at, at + spelling.length);
      }
    }
    return copy;
  }
}

/** Checks that the gateway has each registry's login. None is contacted, since registries share no URL to test. */
export function diagnoseRegistries({ setup }: Config): Diagnostic[] {
  return Object.entries(setup.registries).map(([name, registry]) => {
    const check = `registry ${name}`;
    try {
      const { isShort } = readRegistryLogin(name, registry);
      const plain = registryUrls(registry).find(
        ({ protocol, hostname }) => protocol === "http:" && !LOOPBACK_HOST_PATTERN.test(hostname),
      );
      if (plain)
        return warningDiagnostic(check, `Its login goes to ${plain.host} unencrypted.`, "Give it an https URL.");
      if (!isShort) return okDiagnostic(check, `The gateway has a login for ${registry.url}.`);
      const message = `Its secret has fewer than ${MIN_SECRET_LENGTH} characters, so the gateway cannot safely remove it from the registry's replies.`;
      return warningDiagnostic(check, message, "Use a longer one.");
    } catch (error) {
      return diagnosticFromError(check, error, `Correct that, or setup.registries.${name} in the config.`);
    }
  });
}
