// Makes dist/dashboard: the page, one script, one style sheet, and the licences of the libraries within them.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { build } from "esbuild";

const [SOURCE, OUT] = ["src/dashboard", "dist/dashboard"];

function licenceOf(dir) {
  const { name, version } = JSON.parse(readFileSync(`${dir}/package.json`, "utf8"));
  const file = readdirSync(dir).find((entry) => /^licen[cs]e/i.test(entry));
  if (!file) throw new Error(`${name} has no licence file to ship with the dashboard.`);
  return `${name} ${version}\n\n${readFileSync(`${dir}/${file}`, "utf8").trim()}\n`;
}

export async function buildDashboard() {
  const notice = "/*! The licences of the libraries in this file are in licences.txt beside it. */";
  const { metafile } = await build({
    entryPoints: [
      { in: `${SOURCE}/main.tsx`, out: "app" },
      { in: `${SOURCE}/styles/app.css`, out: "app" },
      { in: `${SOURCE}/index.html`, out: "index" },
      { in: `${SOURCE}/icon.svg`, out: "icon" },
    ],
    loader: { ".html": "copy", ".svg": "copy" },
    outdir: OUT,
    bundle: true,
    minify: true,
    format: "esm",
    target: "es2023",
    banner: { js: notice, css: notice },
    metafile: true,
  });
  const libraries = Object.keys(metafile.inputs).flatMap(
    (path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? [],
  );
  writeFileSync(`${OUT}/licences.txt`, [...new Set(libraries)].sort().map(licenceOf).join("\n---\n\n"));
}
