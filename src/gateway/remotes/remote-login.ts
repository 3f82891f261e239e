import { readSecret } from "../../config/read-secret.js";
import type { RemoteConfig } from "../../config/remotes.js";
import type { Config } from "../../config/schema.js";
import {
  type Diagnostic,
  diagnosticFromError,
  okDiagnostic,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import { addSecretToRedact } from "../../service/logging.js";
import { LOOPBACK_HOST_PATTERN } from "../upstreams/http-pools.js";
import { MIN_SECRET_LENGTH } from "../upstreams/redact-secrets.js";

/** GitHub wants this name for an app's token. It and the other forges take any name with a person's token. */
const DEFAULT_USERNAME = "x-access-token";

export interface RemoteLogin {
  token: string;
  /** The Authorization header for git's smart HTTP. */
  gitHeader: string;
  /** What must not come back from the forge, for `LoginMasker`. */
  secrets: string[];
}

/** Reads a remote's token, if it is configured with one. A file is read every time, so that it can be rotated. */
export function readRemoteLogin(name: string, remote: RemoteConfig): RemoteLogin | undefined {
  const { token_env: variable, token_file: file, username = DEFAULT_USERNAME } = remote;
  if (!variable && !file) return undefined;
  const token = readSecret(`The remote ${name}`, "token", { variable, file }, "invalid_config");
  const encoded = Buffer.from(`${username}:${token}`).toString("base64");
  const secrets = [token, encoded].filter(({ length }) => length >= MIN_SECRET_LENGTH);
  for (const secret of secrets) addSecretToRedact(secret);
  return { token, gitHeader: `Basic ${encoded}`, secrets: [`Basic ${encoded}`, ...secrets] };
}

/** Checks that the gateway has each remote's token. None is contacted, since a prefix names no repository to test. */
export function diagnoseRemotes({ remotes }: Config): Diagnostic[] {
  return Object.entries(remotes).map(([name, remote]) => {
    const check = `remote ${name}`;
    try {
      if (!readRemoteLogin(name, remote)) {
        const message = `It has no token, so only public repositories under ${remote.url} can be read.`;
        if (!remote.push) return okDiagnostic(check, message);
        return warningDiagnostic(check, message, `Set remotes.${name}.token_env or token_file, so that it can push.`);
      }
      const plain = [remote.url, remote.api_url ?? remote.url]
        .map((url) => new URL(url))
        .find(({ protocol, hostname }) => protocol === "http:" && !LOOPBACK_HOST_PATTERN.test(hostname));
      if (!plain) return okDiagnostic(check, `The gateway has a token for ${remote.url}.`);
      return warningDiagnostic(check, `Its token goes to ${plain.host} unencrypted.`, "Give it an https URL.");
    } catch (error) {
      return diagnosticFromError(check, error, `Correct that, or remotes.${name} in the config.`);
    }
  });
}
