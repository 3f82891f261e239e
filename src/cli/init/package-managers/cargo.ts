import { existsSync, mkdirSync, readdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { readFileOrEmpty } from "../../../util/files.js";
import { type JsonObject, objectOrEmpty, parseJson, stringOrEmpty } from "../../../util/json.js";
import {
  type DetectedSettings,
  type DetectionContext,
  firstNonEmptyStringAsList,
  nonEmptyStrings,
  readTomlOrEmpty,
} from "./detector-helpers.js";

const MANIFEST = '[package]\nname = "probe"\nversion = "0.0.0"\n[lib]\npath = "lib.rs"\n[dependencies]\nabsent = "1"\n';
const MAX_REPLACEMENTS = 8;

/** Cargo prints its default index nowhere, but its log names the folder in which it looks for it: `HOST-HASH`. */
async function askDefaultIndex({ scratch, run }: DetectionContext): Promise<string[]> {
  const folder = join(scratch, "cargo");
  mkdirSync(folder);
  writeFileSync(join(folder, "Cargo.toml"), MANIFEST);
  const env = { CARGO_HOME: folder, CARGO_LOG: "cargo::sources::registry=debug", RUSTUP_AUTO_INSTALL: "0" };
  const argv = ["cargo", "generate-lockfile", "--offline", "--manifest-path", join(folder, "Cargo.toml")];
  const host = /registry\/index\/([\w.-]+)-[0-9a-f]{16}\//.exec((await run(argv, env)).stderr)?.[1];
  return firstNonEmptyStringAsList(host && `https://${host}/`);
}

/** The index that stands in for crates-io, at the end of its chain of `replace-with`. */
function replacementIn(config: JsonObject): string {
  const source = (name: string): JsonObject => objectOrEmpty(objectOrEmpty(config.source)[name]);
  let name = "crates-io";
  for (let step = 0; step < MAX_REPLACEMENTS; step++) name = stringOrEmpty(source(name)["replace-with"]) || name;
  return stringOrEmpty(source(name).registry ?? objectOrEmpty(objectOrEmpty(config.registries)[name]).index);
}

/** An index's `config.json` names the host of its downloads. Cargo keeps a copy of those that it has used. */
async function downloadHostOf({ request }: DetectionContext, cargoHome: string, index: string): Promise<string[]> {
  if (!URL.canParse(index)) return [];
  const folder = join(cargoHome, "registry/index");
  const copies = (existsSync(folder) ? readdirSync(folder) : [])
    .filter((name) => name.replace(/-[0-9a-f]{16}$/, "") === new URL(index).hostname)
    .map((name) => readFileOrEmpty(join(folder, name, "config.json")));
  const [text = ""] = firstNonEmptyStringAsList((await request("GET", index, "config.json"))?.body, copies);
  return firstNonEmptyStringAsList(/^https?:\/\/[^/]+/.exec(stringOrEmpty(objectOrEmpty(parseJson(text)).dl))?.[0]);
}

export async function detectCargoRegistries(context: DetectionContext): Promise<DetectedSettings> {
  const { env, home } = context;
  const cargoHome = env.CARGO_HOME || join(home, ".cargo");
  const config = { ...readTomlOrEmpty(join(cargoHome, "config.toml")), ...readTomlOrEmpty(join(cargoHome, "config")) };
  // Set-up supports only sparse indexes. For a git index it uses the default one.
  const sparse = (...urls: unknown[]): string[] =>
    nonEmptyStrings(...urls).flatMap((url) => /^sparse\+(.+)/.exec(url)?.[1] ?? []);
  const mirror = sparse(replacementIn(config));
  const main = mirror.length > 0 ? mirror : await askDefaultIndex(context);
  const others = sparse(
    Object.values(objectOrEmpty(config.registries)).map((registry) => objectOrEmpty(registry).index),
  );
  const indexes = [...new Set([...main, ...others])];
  const downloads = await Promise.all(indexes.map((index) => downloadHostOf(context, cargoHome, index)));
  return {
    addresses: { CARGO_MIRROR_URL: mirror },
    otherAddresses: nonEmptyStrings(indexes, ...downloads),
    caBundles: nonEmptyStrings(env.CARGO_HTTP_CAINFO, objectOrEmpty(config.http).cainfo),
    absent: main.length === 0 ? ["Cargo"] : [],
  };
}
