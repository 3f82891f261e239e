import { createHash } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { createServer as createSecureServer } from "node:https";
import { crc32, gzipSync } from "node:zlib";

// Package registries on loopback, with small real packages. Archives are the same bytes every time.

const digest = (algorithm, data, encoding = "hex") => createHash(algorithm).update(data).digest(encoding);

function tarball(files) {
  const blocks = Object.entries(files).flatMap(([path, text]) => {
    const body = Buffer.from(text);
    const header = Buffer.alloc(512);
    header.write(`package/${path}`);
    header.write(`0000755\0${"0000000\0".repeat(2)}${body.length.toString(8).padStart(11, "0")}\0`, 100);
    header.write(`${"0".repeat(11)}\0${" ".repeat(8)}0`, 136);
    header.write("ustar\u000000", 257);
    const sum = header.reduce((total, byte) => total + byte, 0);
    header.write(`${sum.toString(8).padStart(6, "0")}\0 `, 148);
    return [header, body, Buffer.alloc(-body.length & 511)];
  });
  return gzipSync(Buffer.concat([...blocks, Buffer.alloc(1024)]));
}

/** Little-endian numbers, each given as [bytes, value]. */
function fields(...pairs) {
  return Buffer.concat(pairs.map(([size, value]) => Buffer.from(Uint32Array.of(value).buffer, 0, size)));
}

function zip(files) {
  const [entries, directory] = [[], []];
  for (const [path, text] of Object.entries(files)) {
    const [name, body] = [Buffer.from(path), Buffer.from(text)];
    const sizes = fields([4, crc32(body)], [4, body.length], [4, body.length], [2, name.length], [2, 0]);
    const common = Buffer.concat([fields([2, 20], [2, 0], [2, 0], [2, 0], [2, 33]), sizes]);
    const place = fields([2, 0], [2, 0], [2, 0], [4, 0o100755 * 65_536], [4, Buffer.concat(entries).length]);
    directory.push(Buffer.concat([fields([4, 0x02014b50], [2, 0x314]), common, place, name]));
    entries.push(Buffer.concat([fields([4, 0x04034b50]), common, name, body]));
  }
  const [data, index, count] = [Buffer.concat(entries), Buffer.concat(directory), entries.length];
  const end = fields([4, 0x06054b50], [4, 0], [2, count], [2, count], [4, index.length], [4, data.length], [2, 0]);
  return Buffer.concat([data, index, end]);
}

/**
 * A server of fixed pages, `path -> [type, body]`, that keeps the paths it was asked for in `requests`. With `tls`
 * (`{ cert, key }`) it speaks HTTPS. With `authorization` it wants that header, and repeats it wherever it can.
 */
async function serve({ tls = undefined, authorization = undefined } = {}) {
  const [pages, requests] = [new Map(), []];
  const handle = (request, response) => {
    const path = decodeURIComponent(request.url.split("?")[0]);
    requests.push(path);
    const sent = request.headers.authorization ?? "";
    if (authorization && sent !== authorization) return response.writeHead(401).end(`${sent} is not a login`);
    const [type, page] = pages.get(path) ?? ["application/json", "{}"];
    const echoed = (text) =>
      type === "text/html" ? `${text}<!-- ${sent} -->` : JSON.stringify({ sent, ...JSON.parse(text) });
    const body = authorization && typeof page === "string" ? echoed(page) : page;
    const echoes = authorization && { etag: `"${sent}"`, "set-cookie": `login=${sent}`, "npm-notice": sent };
    const headers = { "content-type": type, "content-length": Buffer.byteLength(body), ...echoes };
    return response.writeHead(pages.has(path) ? 200 : 404, headers).end(body);
  };
  const server = tls ? createSecureServer(tls, handle) : createServer(handle);
  await once(server.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${server.address().port}`;
  const close = () => new Promise((resolve) => server.close(resolve).closeAllConnections());
  return { pages, requests, host, url: `${tls ? "https" : "http"}://${host}`, close };
}

/** `require("tiny-sum")(1, 2)` is 3. A package is `{ name, version?, files?, ...more of package.json }`. */
const TINY_SUM = { name: "tiny-sum", files: { "index.js": "module.exports = (a, b) => a + b;\n" } };

/** `host` goes in `setup.allow_hosts`, and `env` in `setup.env`. */
export async function startNpmRegistry(packages = [TINY_SUM], options = {}) {
  const { pages, ...server } = await serve(options);
  const published = {};
  const times = {};
  for (const { files = {}, published: date = "2020-01-01", ...given } of packages) {
    const manifest = { version: "1.0.0", ...given };
    const { name, version } = manifest;
    const archive = tarball({ "package.json": JSON.stringify(manifest), ...files });
    const path = `/${name}/-/${name.split("/").pop()}-${version}.tgz`;
    const integrity = `sha512-${digest("sha512", archive, "base64")}`;
    const dist = { tarball: server.url + path, integrity, shasum: digest("sha1", archive) };
    published[name] = { ...published[name], [version]: { ...manifest, dist } };
    times[name] = { ...times[name], [version]: new Date(date).toISOString() };
    const page = { name, "dist-tags": { latest: version }, versions: published[name], time: times[name] };
    pages.set(path, ["application/octet-stream", archive]).set(`/${name}`, ["application/json", JSON.stringify(page)]);
  }

  /** The text of package-lock.json for manifests by folder, `""` being the root. Each name gets one version. */
  function packageLock(manifests) {
    const locked = {};
    const local = Object.entries(manifests).filter(([folder]) => folder);
    for (const [folder, { name }] of local) locked[`node_modules/${name}`] = { resolved: folder, link: true };
    const lock = (wanted = {}) => {
      for (const [name, range] of Object.entries(wanted)) {
        if (locked[`node_modules/${name}`]) continue;
        const found = published[name][range.replace(/^[~^]/, "")] ?? Object.values(published[name]).at(-1);
        const { version, dist, dependencies, bin, scripts } = found;
        const hasInstallScript = scripts && Object.keys(scripts).some((script) => script.endsWith("install"));
        const source = { resolved: dist.tarball, integrity: dist.integrity };
        locked[`node_modules/${name}`] = { version, ...source, dependencies, bin, hasInstallScript };
        lock(dependencies);
      }
    };
    for (const [folder, { name, version, workspaces, dependencies, devDependencies }] of Object.entries(manifests)) {
      locked[folder] = { name, version, workspaces, dependencies, devDependencies };
      lock({ ...dependencies, ...devDependencies });
    }
    const { name, version } = manifests[""];
    return `${JSON.stringify({ name, version, lockfileVersion: 3, requires: true, packages: locked }, null, 2)}\n`;
  }

  /** The files of a project with these manifests: each package.json, and the lockfile. */
  const project = (manifests) => ({
    ...Object.fromEntries(
      Object.entries(manifests).map(([at, manifest]) => [`${at}${at && "/"}package.json`, JSON.stringify(manifest)]),
    ),
    "package-lock.json": packageLock(manifests),
  });
  const env = { npm_config_registry: `${server.url}/`, YARN_REGISTRY: `${server.url}/` };
  return { ...server, env, published, packageLock, project };
}

/** `tiny_sum.add(1, 2)` is 3. A package is `{ name, version?, files, requires?, scripts? }`. */
const TINY_SUM_PY = { name: "tiny-sum", files: { "tiny_sum.py": "def add(a, b):\n    return a + b\n" } };

/** A build backend that links to or copies the modules in a project's `src`, or in its root if it has none. */
const TINY_BACKEND = {
  name: "tiny-backend",
  files: {
    "tiny_backend.py": `import glob, os, tomllib, zipfile

def build_editable(wheel_directory, config_settings=None, metadata_directory=None):
    return build(wheel_directory, lambda stem, root: {stem + ".pth": root + "\\n"})

def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    return build(wheel_directory, lambda _, root: {os.path.basename(p): open(p).read() for p in glob.glob(root + "/*.py")})

def build(wheel_directory, contents):
    with open("pyproject.toml", "rb") as file:
        project = tomllib.load(file)["project"]
    stem = project["name"].replace("-", "_") + "-" + project["version"]
    lines = ["Metadata-Version: 2.1", "Name: " + project["name"], "Version: " + project["version"]]
    lines += ["Requires-Dist: " + each for each in project.get("dependencies", [])]
    files = {
        **contents(stem, os.path.abspath("src" if os.path.isdir("src") else ".")),
        stem + ".dist-info/METADATA": "\\n".join(lines) + "\\n",
        stem + ".dist-info/WHEEL": "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\nTag: py3-none-any\\n",
    }
    record = stem + ".dist-info/RECORD"
    files[record] = "".join(path + ",,\\n" for path in [*files, record])
    name = stem + "-py3-none-any.whl"
    with zipfile.ZipFile(os.path.join(wheel_directory, name), "w") as wheel:
        for path, text in files.items():
            wheel.writestr(path, text)
    return name
`,
  },
};

/** A pyproject.toml whose build backend every `startPythonIndex` serves. */
export function pyproject(name, dependencies = []) {
  const project = `name = "${name}"\nversion = "0.1.0"\nrequires-python = ">=3.11"\ndependencies = ${JSON.stringify(dependencies)}`;
  return `[project]\n${project}\n\n[build-system]\nrequires = ["tiny-backend"]\nbuild-backend = "tiny_backend"\n`;
}

function wheel(stem, { name, version, files, requires = [], scripts = {} }) {
  const lines = (items) => items.map((item) => `${item}\n`).join("");
  const info = `${stem}.dist-info`;
  const head = ["Metadata-Version: 2.1", `Name: ${name}`, `Version: ${version}`];
  const all = {
    ...files,
    [`${info}/METADATA`]: lines([...head, ...requires.map((each) => `Requires-Dist: ${each}`)]),
    [`${info}/WHEEL`]: lines(["Wheel-Version: 1.0", "Root-Is-Purelib: true", "Tag: py3-none-any"]),
    [`${info}/entry_points.txt`]: lines(["[console_scripts]", ...Object.entries(scripts).map((s) => s.join(" = "))]),
  };
  const record = Object.entries(all).map(
    ([path, text]) => `${path},sha256=${digest("sha256", text, "base64url")},${Buffer.byteLength(text)}`,
  );
  return zip({ ...all, [`${info}/RECORD`]: lines([...record, `${info}/RECORD,,`]) });
}

/** A simple index. `host` goes in `setup.allow_hosts`, and `env` in `setup.env`. */
export async function startPythonIndex(packages = [TINY_SUM_PY], options = {}) {
  const { pages, ...server } = await serve(options);
  const published = {};
  for (const given of [TINY_BACKEND, ...packages]) {
    const { name, version = "1.0.0" } = given;
    const stem = `${name.replaceAll("-", "_")}-${version}`;
    const [file, archive] = [`${stem}-py3-none-any.whl`, wheel(stem, { ...given, version })];
    published[name] = { version, url: `${server.url}/files/${file}`, sha256: digest("sha256", archive) };
    const earlier = pages.get(`/simple/${name}/`)?.[1] ?? "<!DOCTYPE html>\n";
    const link = `<a href="/files/${file}#sha256=${published[name].sha256}">${file}</a>\n`;
    pages.set(`/files/${file}`, ["application/zip", archive]).set(`/simple/${name}/`, ["text/html", earlier + link]);
  }
  const index = `${server.url}/simple`;

  /** The text of uv.lock for `pyproject(name, dependencies)`, where those are bare names that need nothing more. */
  function uvLock(name, dependencies = []) {
    const names = `[${dependencies.map((each) => `{ name = "${each}" }`).join(", ")}]`;
    const own = `name = "${name}"\nversion = "0.1.0"\nsource = { editable = "." }\ndependencies = ${names}\n\n[package.metadata]\nrequires-dist = ${names}`;
    const others = dependencies.map((each) => {
      const { version, url, sha256 } = published[each];
      return `name = "${each}"\nversion = "${version}"\nsource = { registry = "${index}" }\nwheels = [{ url = "${url}", hash = "sha256:${sha256}" }]`;
    });
    return `${['version = 1\nrequires-python = ">=3.11"', own, ...others].join("\n\n[[package]]\n")}\n`;
  }
  return { ...server, env: { PIP_INDEX_URL: index, UV_DEFAULT_INDEX: index }, published, uvLock };
}
