import { join } from "node:path";
import { readFileOrEmpty } from "../../../util/files.js";
import { objectOrEmpty, objectsInArray, parseJson, stringOrEmpty } from "../../../util/json.js";
import {
  type DetectedLogin,
  type DetectedSettings,
  type DetectionContext,
  firstNonEmptyStringAsList,
  nonDefaultAddresses,
  nonEmptyStrings,
  readTomlOrEmpty,
} from "./detector-helpers.js";

/** pip's settings, defaults included, which `pip config` leaves out. */
const ASK_PIP = `
import json
from pip._internal.commands import create_command
from pip._internal.models.index import PyPI
pip = create_command("install").parse_args([])[0]
print(json.dumps(dict(index=pip.index_url, extra=pip.extra_index_urls, cert=pip.cert,
    standard=PyPI.simple_url, files="https://" + PyPI.file_storage_domain)))
`;

const words = (value: string | undefined): string[] => nonEmptyStrings(value?.split(/\s+/));

/** uv has no command that prints its settings, so its variables and files are read. */
function readUv({ env, configHome }: DetectionContext): { main: string[]; extra: string[] } {
  const files = nonEmptyStrings(env.UV_CONFIG_FILE ?? [join(configHome, "uv/uv.toml"), "/etc/uv/uv.toml"]).map(
    readTomlOrEmpty,
  );
  const tables = files.flatMap((file) => [file, objectOrEmpty(file.pip)]);
  const indexes = files.flatMap((file) => objectsInArray(file.index));
  const unnamed = (list: string[]): string[] => list.map((entry) => entry.replace(/^[\w.-]+=/, ""));
  return {
    main: firstNonEmptyStringAsList(
      unnamed(nonEmptyStrings(env.UV_DEFAULT_INDEX, env.UV_INDEX_URL)),
      indexes.find((index) => index.default)?.url,
      ...tables.map((table) => table["index-url"]),
    ),
    extra: nonEmptyStrings(
      unnamed([...words(env.UV_INDEX), ...words(env.UV_EXTRA_INDEX_URL)]),
      indexes.map((index) => !index.default && !index.explicit && index.url),
      ...tables.map((table) => table["extra-index-url"]),
    ),
  };
}

/** A project names Poetry's sources itself. The host knows only those that it has a login for. */
function poetryLogins({ env, configHome }: DetectionContext): DetectedLogin[] {
  const folder = env.POETRY_CONFIG_DIR || join(configHome, "pypoetry");
  const known = objectOrEmpty(readTomlOrEmpty(join(folder, "auth.toml"))["http-basic"]);
  const repositories = Object.entries(objectOrEmpty(readTomlOrEmpty(join(folder, "config.toml")).repositories));
  return repositories.flatMap(([name, entry]): DetectedLogin[] => {
    const variable = `POETRY_HTTP_BASIC_${name.toUpperCase().replace(/\W/g, "_")}_PASSWORD`;
    if (!known[name] && !env[variable]) return [];
    return [{ url: stringOrEmpty(objectOrEmpty(entry).url), kind: "password", variable: env[variable] && variable }];
  });
}

/** An index may keep its files on another host, which its page for any package names. */
async function filesHostOf({ request }: DetectionContext, index: string): Promise<string[]> {
  const page = await request("GET", index, "pip/");
  return firstNonEmptyStringAsList(
    /^https?:\/\/[^/]+/.exec(page?.location ?? "")?.[0],
    /href="(https?:\/\/[^/"]+)[^"]*\.whl/.exec(page?.body ?? "")?.[1],
  );
}

/** pip, uv and Poetry. */
export async function detectPythonRegistries(context: DetectionContext): Promise<DetectedSettings> {
  const { env, home, run } = context;
  const [asked, uvHelp] = await Promise.all([run(["python3", "-c", ASK_PIP]), run(["uv", "pip", "install", "--help"])]);
  const pip = objectOrEmpty(parseJson(asked.stdout));
  const uv = readUv(context);
  const [standard] = firstNonEmptyStringAsList(
    pip.standard,
    /by\s+default:\s+<(https:[^>]+)>/.exec(uvHelp.stdout)?.[1],
  );
  // Set-up may use either tool, whichever of them this host has.
  const [forPip, forUv] = [
    firstNonEmptyStringAsList(pip.index, uv.main, standard),
    firstNonEmptyStringAsList(uv.main, pip.index, standard),
  ];
  const mains = [...new Set([...forPip, ...forUv])];
  const extras = [...new Set(nonEmptyStrings(pip.extra, uv.extra))];
  const usesStandard = nonDefaultAddresses(mains, standard).length < mains.length;
  const toAsk = pip.files ? nonDefaultAddresses(mains, standard) : mains;
  const filesHosts = await Promise.all(toAsk.map((index) => filesHostOf(context, index)));

  const netrc = [...readFileOrEmpty(env.NETRC || join(home, ".netrc")).matchAll(/\bmachine\s+(\S+)/g)];
  const logsIn = (url: string): boolean =>
    /\/\/[^/]*@/.test(url) || netrc.some(([, host]) => URL.canParse(url) && new URL(url).hostname === host);
  const loginsAs = (python: DetectedLogin["python"], urls: string[]): DetectedLogin[] =>
    urls.filter(logsIn).map((url) => ({ url, kind: "password", python }));
  return {
    addresses: {
      PIP_INDEX_URL: nonDefaultAddresses(forPip, standard),
      PIP_EXTRA_INDEX_URL: extras,
      UV_DEFAULT_INDEX: nonDefaultAddresses(forUv, standard),
      UV_INDEX: uv.extra,
    },
    otherAddresses: nonEmptyStrings(mains, usesStandard && pip.files, ...filesHosts),
    logins: [...loginsAs("default", mains), ...loginsAs("extra", extras), ...poetryLogins(context)],
    caBundles: nonEmptyStrings(pip.cert),
    absent: mains.length === 0 ? ["Python"] : [],
  };
}
