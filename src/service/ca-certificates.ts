import { X509Certificate } from "node:crypto";
import tls, { type SecureContext } from "node:tls";
import type { EnvVariables } from "../config/locate.js";
import { findCertificateBlocks } from "../config/pem-file.js";
import { readTextFile } from "../config/text-file.js";
import { errorMessage } from "../util/errors.js";

/** The variables that name a file of certificate authorities. Node itself reads only the second. */
export const CA_FILE_VARIABLES = ["SSL_CERT_FILE", "NODE_EXTRA_CA_CERTS"] as const;

const UNKNOWN_AUTHORITY =
  /^(UNABLE_TO_(VERIFY_LEAF_SIGNATURE|GET_ISSUER_CERT(_LOCALLY)?)|SELF_SIGNED_CERT_IN_CHAIN|DEPTH_ZERO_SELF_SIGNED_CERT|CERT_(UNTRUSTED|SIGNATURE_FAILURE))$/;

function isCertificate(pem: string): boolean {
  try {
    return Boolean(new X509Certificate(pem));
  } catch {
    return false;
  }
}

/** The PEM blocks in the file that a variable names, or a sentence that says why none is a certificate. */
function readCaFile(variable: string, env: EnvVariables): { blocks: string[]; problem?: string } {
  const file = env[variable];
  if (!file) return { blocks: [] };
  const unusable = (reason: string): ReturnType<typeof readCaFile> => ({
    blocks: [],
    problem: `${variable} is not used. ${reason}`,
  });
  try {
    const blocks = findCertificateBlocks(readTextFile(file, "invalid_config"));
    return blocks.some(isCertificate) ? { blocks } : unusable(`${file} holds no certificate in PEM form.`);
  } catch (error) {
    return unusable(errorMessage(error));
  }
}

/** An unusable file stops nothing, since most servers need only the built-in roots. */
export function caFileProblems(env: EnvVariables = process.env): string[] {
  return CA_FILE_VARIABLES.flatMap((variable) => readCaFile(variable, env).problem ?? []);
}

/** The certificates in both variables' files, as PEM texts. */
export function readCaCertificatesFromEnv(): string[] {
  return CA_FILE_VARIABLES.flatMap((variable) => readCaFile(variable, process.env).blocks.filter(isCertificate));
}

export type TlsTrustOptions = { secureContext?: SecureContext };

/** TLS options that trust the built-in roots, both variables' files and the PEM texts in `more`. */
export function tlsOptionsWithExtraCas(more: string[]): TlsTrustOptions {
  if (more.length === 0 && !process.env.SSL_CERT_FILE) return {};
  // Naming any authority replaces all of Node's, those of NODE_EXTRA_CA_CERTS too.
  return {
    secureContext: tls.createSecureContext({ ca: [...tls.rootCertificates, ...readCaCertificatesFromEnv(), ...more] }),
  };
}

let latest: { files: string; trust: TlsTrustOptions } | undefined;

/** The TLS options for an outgoing connection. They are kept, since parsing every root takes tens of milliseconds. */
export function defaultTlsTrustOptions(): TlsTrustOptions {
  const files = JSON.stringify(CA_FILE_VARIABLES.map((variable) => process.env[variable]));
  if (latest?.files !== files) latest = { files, trust: tlsOptionsWithExtraCas([]) };
  return latest.trust;
}

export function isUnknownCaErrorCode(code: string): boolean {
  return UNKNOWN_AUTHORITY.test(code);
}

/** What to do about a connection that failed with this code, if the code means an unknown authority. It ends a sentence. */
export function untrustedCertificateAdvice(code: string): string | undefined {
  if (!isUnknownCaErrorCode(code)) return undefined;
  const file = process.env.SSL_CERT_FILE;
  const problems = caFileProblems();
  const advice =
    file && problems.length === 0
      ? `add its authority to ${file} (SSL_CERT_FILE)`
      : "set SSL_CERT_FILE to a PEM file that holds its authority";
  return [`its certificate is not trusted, so ${advice} and restart agentbox.`, ...problems].join(" ");
}
