import { type JsonObject, objectOrEmpty, parseJson } from "../../../util/json.js";
import {
  type DetectedSettings,
  type DetectionContext,
  firstNonEmptyStringAsList,
  nonEmptyStrings,
  trimEndSlash,
} from "./detector-helpers.js";

const CHANNEL = "conda-forge";
const IN_CHANNEL = new RegExp(`^(https?://.+)/${CHANNEL}(/[\\w-]*)?$`);

/** The addresses under which these URLs have the channel. */
const aliasesIn = (...urls: unknown[]): string[] =>
  nonEmptyStrings(...urls).flatMap((url) => IN_CHANNEL.exec(url)?.[1] ?? []);

/** The host of conda-forge, from which toolchains are installed. */
export async function detectCondaRegistries({ run }: DetectionContext): Promise<DetectedSettings> {
  for (const program of ["micromamba", "mamba", "conda"]) {
    const ask = async (args: string[], env = {}): Promise<JsonObject> =>
      objectOrEmpty(parseJson((await run([program, ...args, "--json"], env)).stdout));
    const used = aliasesIn((await ask(["info"], { CONDA_CHANNELS: CHANNEL })).channels);
    if (used.length === 0) continue;
    // Mamba's `info` gives the public address even when its settings name a mirror.
    const set = await ask(["config", "list"]);
    const alias = firstNonEmptyStringAsList(
      aliasesIn(objectOrEmpty(set.mirrored_channels)[CHANNEL], set.channels),
      objectOrEmpty(set.custom_channels)[CHANNEL],
      set.channel_alias,
      used,
    );
    return {
      addresses: { CONDA_CHANNEL_ALIAS: alias.map(trimEndSlash) },
      caBundles: nonEmptyStrings(set.ssl_verify),
    };
  }
  return { absent: [CHANNEL] };
}
