import { readFileSync } from "node:fs";
import { parse as parseToml } from "smol-toml";
import { parse as parseYaml } from "yaml";
import type { Environment } from "../../../config/locate.js";
import { type JsonObject, objectOf } from "../../../util/json.js";

/** The means by which a tool's settings are found. */
export interface Probe {
  env: Environment;
  home: string;
  /** `XDG_CONFIG_HOME`, or its default. */
  configHome: string;
  /** A scratch folder. Programs run in an empty folder inside it, so that no repository's settings count. */
  scratch: string;
  /** What a program printed, even if it failed. One that is missing prints nothing. */
  run(argv: string[], env?: Environment): Promise<{ ok: boolean; stdout: string; stderr: string }>;
  /** One request that follows no redirect. Gives nothing when offline, on a failure, or for an address with a login. */
  request(method: "GET" | "HEAD", base: string, path: string): Promise<{ location: string; body: string } | undefined>;
}

/** A registry that a tool logs in to. `url` may still hold the login. */
export interface Login {
  url: string;
  kind: "token" | "password";
  /** The variable from which the tool's own file takes the secret. */
  variable?: string | undefined;
  npm?: "default" | string[] | undefined;
  python?: "default" | "extra" | undefined;
}

/** What package managers are set to use. Any address may still hold a login. */
export interface Sources {
  /** By the variable that tells set-up the same. A tool's default is not among them, so a project can replace it. */
  addresses: Record<string, string[]>;
  /** Addresses that set-up must reach but needs no variable for: defaults, npm's scopes, download hosts. */
  scoped: string[];
  caBundles: string[];
  /** Variables that hold no address. */
  settings?: Record<string, string>;
  logins?: Login[];
  /** The kinds of package for which no tool answered. */
  absent?: string[];
}

export type Found = Partial<Sources>;

export const texts = (...values: unknown[]): string[] =>
  values.flat().filter((value): value is string => typeof value === "string" && value !== "");

export const first = (...values: unknown[]): string[] => texts(...values).slice(0, 1);

export const withoutSlash = (url: string): string => url.replace(/\/+$/, "");

/** The addresses that differ from a tool's default. */
export const unlessDefault = (addresses: string[], standard: string | undefined): string[] =>
  addresses.filter((address) => withoutSlash(address) !== withoutSlash(standard ?? ""));

/** A settings file's text, or nothing if it cannot be read. */
export function readSettings(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch {
    return "";
  }
}

function parsedWith(parse: (text: string) => unknown): (path: string) => JsonObject {
  return (path) => {
    try {
      return objectOf(parse(readSettings(path)));
    } catch {
      // The parser's message could quote a login.
      return {};
    }
  };
}

export const readToml: (path: string) => JsonObject = parsedWith(parseToml);
export const readYaml: (path: string) => JsonObject = parsedWith((text) => parseYaml(text, { logLevel: "error" }));
