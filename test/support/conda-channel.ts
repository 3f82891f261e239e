import { execFileSync } from "node:child_process";
import { createHash } from "node:crypto";
import { once } from "node:events";
import * as fs from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { xdgFolder } from "../../dist/config/locate.js";

const SUBDIR = process.arch === "arm64" ? "linux-aarch64" : "linux-64";
const PACK = "import shutil, sys; shutil.make_archive(sys.argv[1], 'bztar', sys.argv[2])";

/** A conda package whose commands are shell scripts. */
function pack(dir, { name, version, commands }) {
  const [stem, root] = [`${name}-${version}-0`, fs.mkdtempSync(join(dir, "package-"))];
  for (const folder of ["bin", "info"]) fs.mkdirSync(join(root, folder));
  for (const [command, script] of Object.entries(commands)) {
    fs.writeFileSync(join(root, "bin", command), `#!/bin/sh\n${script}\n`, { mode: 0o755 });
  }
  const index = { name, version, build: "0", build_number: 0, depends: [], subdir: SUBDIR };
  fs.writeFileSync(join(root, "info/index.json"), JSON.stringify(index));
  fs.writeFileSync(
    join(root, "info/files"),
    `${Object.keys(commands)
      .map((command) => `bin/${command}`)
      .join("\n")}\n`,
  );
  execFileSync("python3", ["-c", PACK, join(dir, stem), root]);
  const archive = fs.readFileSync(join(dir, `${stem}.tar.bz2`));
  const sha256 = createHash("sha256").update(archive).digest("hex");
  return { file: `${stem}.tar.bz2`, archive, record: { ...index, sha256, size: archive.length } };
}

/** A conda-forge on loopback, which also has the real client's wheel. `env` goes in `setup.env`. */
export async function startCondaChannel(packages) {
  const wheels = join(xdgFolder("cache", process.env), "wheels");
  if (!fs.existsSync(wheels)) throw new Error("These tests need the wheel of py-rattler. Run scripts/bootstrap.");
  const dir = fs.mkdtempSync(join(tmpdir(), "abx-channel-"));
  const packed = packages.map((each) => pack(dir, each));
  fs.rmSync(dir, { recursive: true });
  const repodata = (subdir, list) =>
    JSON.stringify({ info: { subdir }, packages: Object.fromEntries(list.map(({ file, record }) => [file, record])) });
  const names = fs.readdirSync(wheels);
  const pages = new Map([
    [`/conda-forge/${SUBDIR}/repodata.json`, repodata(SUBDIR, packed)],
    ["/conda-forge/noarch/repodata.json", repodata("noarch", [])],
    ...packed.map(({ file, archive }) => [`/conda-forge/${SUBDIR}/${file}`, archive]),
    ["/wheels/", names.map((name) => `<a href="${name}">${name}</a>`).join("\n")],
    ...names.map((name) => [`/wheels/${name}`, fs.readFileSync(join(wheels, name))]),
  ]);
  const downloads = [];
  const server = createServer(({ url }, response) => {
    if (url.endsWith(".tar.bz2")) downloads.push(url.split("/").at(-1));
    response.writeHead(pages.has(url) ? 200 : 404, { "content-type": "text/html" }).end(pages.get(url));
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const host = `127.0.0.1:${server.address().port}`;
  const env = { CONDA_CHANNEL_ALIAS: `http://${host}`, PIP_FIND_LINKS: `http://${host}/wheels/`, PIP_NO_INDEX: "1" };
  return { host, env, downloads, close: () => new Promise((resolve) => server.close(resolve).closeAllConnections()) };
}
