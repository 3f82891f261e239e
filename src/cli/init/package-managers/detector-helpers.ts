import { parse as parseToml } from "smol-toml";
import { parse as parseYaml } from "yaml";
import type { EnvVariables } from "../../../config/locate.js";
import { readFileOrEmpty } from "../../../util/files.js";
import { type JsonObject, objectOrEmpty } from "../../../util/json.js";

/** What a detector may use to find a package manager's settings. */
export interface DetectionContext {
  env: EnvVariables;
  home: string;
  /** `XDG_CONFIG_HOME`, or its default. */
  configHome: string;
  /** A scratch folder. Programs run in an empty folder inside it, so that no repository's settings count. */
  scratch: string;
  /** What a program printed, even if it failed. One that is missing prints nothing. */
  run(argv: string[], env?: EnvVariables): Promise<{ ok: boolean; stdout: string; stderr: string }>;
  /** One request that follows no redirect. Gives nothing when offline, on a failure, or for an address with a login. */
  request(method: "GET" | "HEAD", base: string, path: string): Promise<{ location: string; body: string } | undefined>;
}

/** A registry that a tool logs in to. `url` may still hold the login. */
export interface DetectedLogin {
  url: string;
  kind: "token" | "password";
  /** The variable from which the tool's own file takes the secret. */
  variable?: string | undefined;
  npm?: "default" | string[] | undefined;
  python?: "default" | "extra" | undefined;
}

/** What package managers are set to use. Any address may still hold a login. */
export interface RegistrySettings {
  /** URLs by the variable that passes them to set-up. Defaults are left out, so that a project can override them. */
  addresses: Record<string, string[]>;
  /** Addresses that set-up must reach but needs no variable for: defaults, npm's scopes, download hosts. */
  otherAddresses: string[];
  caBundles: string[];
  /** Variables that hold no address. */
  settings?: Record<string, string>;
  logins?: DetectedLogin[];
  /** The kinds of package for which no tool answered. */
  absent?: string[];
}

export type DetectedSettings = Partial<RegistrySettings>;

export const nonEmptyStrings = (...values: unknown[]): string[] =>
  values.flat().filter((value): value is string => typeof value === "string" && value !== "");

export const firstNonEmptyStringAsList = (...values: unknown[]): string[] => nonEmptyStrings(...values).slice(0, 1);

export const trimEndSlash = (url: string): string => url.replace(/\/+$/, "");

/** The addresses that differ from a tool's default. */
export const nonDefaultAddresses = (addresses: string[], standard: string | undefined): string[] =>
  addresses.filter((address) => trimEndSlash(address) !== trimEndSlash(standard ?? ""));

function fileReaderFromParser(parse: (text: string) => unknown): (path: string) => JsonObject {
  return (path) => {
    try {
      return objectOrEmpty(parse(readFileOrEmpty(path)));
    } catch {
      // The parser's message could quote a login.
      return {};
    }
  };
}

export const readTomlOrEmpty: (path: string) => JsonObject = fileReaderFromParser(parseToml);
export const readYamlOrEmpty: (path: string) => JsonObject = fileReaderFromParser((text) =>
  parseYaml(text, { logLevel: "error" }),
);
