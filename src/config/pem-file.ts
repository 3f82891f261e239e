import { X509Certificate } from "node:crypto";
import { AgentboxError } from "../contract/errors.js";
import { readTextFile } from "./text-file.js";

export interface PemBlock {
  label: string;
  /** The block as OpenSSL reads it, whatever the file's line ends and indentation. */
  text: string;
}

/** The blocks in a PEM text. What stands between them, such as `openssl pkcs12`'s notes, is left out. */
export function findPemBlocks(text: string): PemBlock[] {
  return [...text.matchAll(/-----BEGIN ([A-Z\d ]+)-----((?:[^-]+-)*?[^-]*)-----END \1-----/g)].map(
    ([, label = "", body = ""]) => {
      const lines = body.split(/\r\n?|\n/).map((line) => line.trim());
      return {
        label,
        text: [`-----BEGIN ${label}-----`, ...lines.filter(Boolean), `-----END ${label}-----\n`].join("\n"),
      };
    },
  );
}

/** The blocks in a PEM text that are marked as certificates, whether or not they are whole. */
export function findCertificateBlocks(text: string): string[] {
  return findPemBlocks(text).flatMap((block) => (/^(TRUSTED |X509 )?CERTIFICATE$/.test(block.label) ? block.text : []));
}

/** `what` names the key, flag or variable that gave the path. */
export function readPemFile(path: string, what: string): string {
  try {
    return readTextFile(path, "invalid_config");
  } catch (error) {
    const { message, cause } = error as AgentboxError;
    // A file that is not text is most likely DER or PKCS #12.
    const sentence = message.replace("save it as UTF-8", "convert it to PEM with openssl");
    throw new AgentboxError("invalid_config", `${what} cannot be used. ${sentence}`, { cause });
  }
}

/** The certificates in a PEM text, of which there is at least one. `name` says where the text is from. */
export function parseCertificates(text: string, name: string): [X509Certificate, ...X509Certificate[]] {
  const refuse = (problem: string, cause?: unknown): AgentboxError =>
    new AgentboxError("invalid_config", `${name} ${problem}.`, { cause });
  const blocks = findCertificateBlocks(text);
  const damaged = "holds a certificate that is damaged or cut short; copy it again";
  if (blocks.length < (text.match(/-----BEGIN [A-Z\d ]*CERTIFICATE-----/g) ?? []).length) throw refuse(damaged);
  const [first, ...rest] = blocks.map((block) => {
    try {
      return new X509Certificate(block);
    } catch (cause) {
      throw refuse(damaged, cause);
    }
  });
  if (first) return [first, ...rest];
  throw refuse("holds no certificate in PEM form; give the file that has a BEGIN CERTIFICATE line");
}

/** A file of certificate authorities, as clean PEM. A private key that is in it too is left out. */
export function readCaCertificates(path: string, what: string): string {
  return parseCertificates(readPemFile(path, what), `${what} (${path})`).join("");
}

/** `setup.ca_bundle` as clean PEM, which can be joined to other bundles. Within one, OpenSSL skips what follows a BOM. */
export function readSetupCaBundle(path: string): string {
  return findCertificateBlocks(readPemFile(path, "setup.ca_bundle")).join("");
}
