import type { HttpConfig, TlsFiles } from "../../config/http-schema.js";
import { describeIfExpired, readListenerCertificate } from "../../config/listener-certificate.js";
import {
  type Diagnostic,
  diagnosticFromError,
  okDiagnostic,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import { errnoCode, errorMessage } from "../../util/errors.js";
import { isLoopbackHost } from "../../util/loopback.js";

const CHECK = "listener";
const WARN_MS = 14 * 86_400_000;
const RENEW = "Renew it, and reload the config.";

function checkCertificate(files: TlsFiles): Diagnostic {
  const certificate = readListenerCertificate(files);
  const expired = describeIfExpired(certificate, files);
  if (expired) return diagnosticFromError(CHECK, expired, RENEW);
  const { leaf, expiresAt } = certificate;
  const validFrom = new Date(leaf.validFrom);
  const subject = `The certificate in ${files.cert}`;
  if (validFrom.getTime() > Date.now()) {
    return warningDiagnostic(CHECK, `${subject} is not valid before ${validFrom.toISOString()}.`, "Check the clock.");
  }
  // A short-lived certificate is renewed when a third of its life is left, and is in order until then.
  const warnMs = Math.min(WARN_MS, (expiresAt.getTime() - validFrom.getTime()) / 3);
  const message = `${subject} expires on ${expiresAt.toISOString().slice(0, 10)}.`;
  return expiresAt.getTime() - Date.now() < warnMs
    ? warningDiagnostic(CHECK, message, RENEW)
    : okDiagnostic(CHECK, `It has TLS. ${message}`);
}

/** Nothing, if no port is opened beyond loopback and there is no TLS. */
export function checkHttpListener({ listen, tls }: HttpConfig): Diagnostic[] {
  if (!listen) {
    const message = "http.tls has no effect, since no port is opened.";
    return tls ? [warningDiagnostic(CHECK, message, "Set http.listen, such as 0.0.0.0:8787.")] : [];
  }
  if (!tls) {
    const message = `It is open beyond loopback (${listen.host}) without TLS, so tokens and code cross the network unencrypted.`;
    const fix = "Set http.tls, or listen on 127.0.0.1 behind a proxy that has TLS.";
    return isLoopbackHost(listen.host) ? [] : [warningDiagnostic(CHECK, message, fix)];
  }
  try {
    return [checkCertificate(tls)];
  } catch (error) {
    if (errnoCode((error as Error).cause) !== "EACCES")
      return [diagnosticFromError(CHECK, error, "Correct the paths in http.tls.")];
    const fix = "Run doctor with sudo, or as the user who runs agentbox, who must be able to read it.";
    return [warningDiagnostic(CHECK, errorMessage(error), fix)];
  }
}
