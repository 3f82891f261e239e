import { execFile } from "node:child_process";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import type { Environment } from "../../contract/config/locate.js";
import { objectOf, parseJson } from "../../contract/json.js";

const TIMEOUT_MS = 10_000;

/** What this host's package managers are set to use. Any address may still hold a login. */
export interface Sources {
  /** By the variable that tells set-up the same. */
  addresses: Record<string, string[]>;
  /** Further addresses, which only a project's own files can choose: those of npm's scopes. */
  scoped: string[];
  caBundles: string[];
}

/** pip's and uv's settings, defaults included. uv has no command that prints them, so its file is read. */
const ASK_PYTHON = `
import json, os
found = {}
try:
    from pip._internal.commands import create_command
    pip = create_command("install").parse_args([])[0]
    found.update(index=pip.index_url, extra=pip.extra_index_urls, cert=pip.cert)
    from pip._internal.models.index import PyPI
    if pip.index_url.rstrip("/") == PyPI.simple_url:
        found["files"] = "https://" + PyPI.file_storage_domain
except Exception:
    pass
try:
    import tomllib
    with open(os.path.join(os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "uv/uv.toml"), "rb") as file:
        uv = tomllib.load(file)
    found["uv"] = next((index["url"] for index in uv.get("index", []) if index.get("default")), uv.get("index-url"))
except Exception:
    pass
print(json.dumps(found))
`;

const texts = (...values: unknown[]): string[] =>
  values.flat().filter((value): value is string => typeof value === "string" && value !== "");

/** Asks each tool in an empty folder, so that no repository's settings count. One that is missing says nothing. */
export async function askPackageManagers(env: Environment): Promise<Sources> {
  const cwd = mkdtempSync(join(tmpdir(), "agentbox-init-"));
  const quiet = { ...env, COREPACK_ENABLE_NETWORK: "0", npm_config_update_notifier: "false", npm_config_logs_max: "0" };
  const ask = (program: string, ...args: string[]): Promise<string> =>
    new Promise((resolve) => {
      const options = { cwd, env: quiet, timeout: TIMEOUT_MS };
      execFile(program, args, options, (error, stdout) => resolve(error ? "" : stdout.trim())).stdin?.end();
    });
  const [npm, python, pnpm, yarn] = await Promise.all([
    ask("npm", "config", "list", "--json", "--prefix", cwd, "--cache", cwd).then(parseJson).then(objectOf),
    ask("python3", "-c", ASK_PYTHON).then(parseJson).then(objectOf),
    ask("pnpm", "config", "get", "registry"),
    ask("yarn", "config", "get", "registry"),
  ]).finally(() => rmSync(cwd, { recursive: true, force: true }));
  const first = (...values: unknown[]): string[] => texts(...values).slice(0, 1);
  return {
    addresses: {
      npm_config_registry: first(npm.registry, pnpm),
      YARN_REGISTRY: first(yarn),
      PIP_INDEX_URL: first(python.index),
      PIP_EXTRA_INDEX_URL: texts(python.extra),
      UV_DEFAULT_INDEX: first(env.UV_DEFAULT_INDEX, env.UV_INDEX_URL, python.uv, python.index),
      GOPROXY: first(env.GOPROXY?.split(/[,|]/)),
    },
    scoped: texts(pnpm, python.files, ...Object.entries(npm).map(([key, url]) => /^@.*:registry$/.test(key) && url)),
    caBundles: texts(npm.cafile, python.cert, env.NODE_EXTRA_CA_CERTS, env.SSL_CERT_FILE, env.REQUESTS_CA_BUNDLE),
  };
}
