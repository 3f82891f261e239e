import type { Config } from "../../config/schema.js";
import {
  type Diagnostic,
  diagnosticFromError,
  okDiagnostic,
  warningDiagnostic,
} from "../../contract/internal/diagnostics.js";
import { LOOPBACK_HOST } from "../upstreams/connection-pools.js";
import { MIN_SECRET_LENGTH } from "../upstreams/secret-matcher.js";
import { readRegistryLogin } from "./registry-login.js";
import { registryUrls } from "./registry-match.js";

/** Checks that the gateway has each registry's login. None is contacted, since registries share no URL to test. */
export function diagnoseRegistries({ setup }: Config): Diagnostic[] {
  return Object.entries(setup.registries).map(([name, registry]) => {
    const check = `registry ${name}`;
    try {
      const { isShort } = readRegistryLogin(name, registry);
      const plain = registryUrls(registry).find(
        ({ protocol, hostname }) => protocol === "http:" && !LOOPBACK_HOST.test(hostname),
      );
      if (plain)
        return warningDiagnostic(check, `Its login goes to ${plain.host} unencrypted.`, "Give it an https URL.");
      if (!isShort) return okDiagnostic(check, `The gateway has a login for ${registry.url}.`);
      const message = `Its secret has fewer than ${MIN_SECRET_LENGTH} characters, too few to find in a reply that repeats it.`;
      return warningDiagnostic(check, message, "Use a longer one.");
    } catch (error) {
      return diagnosticFromError(check, error, `Correct that, or setup.registries.${name} in the config.`);
    }
  });
}
