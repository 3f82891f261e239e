import { isWithinNestingDepth, parseObject } from "../../util/json.js";
import type { BytePath } from "../fs-and-paths.js";

const MAX_DEPTH = 100;
const PACKAGE_KEYS = [
  "scripts",
  "workspaces",
  "jest",
  "mocha",
  "ava",
  "c8",
  "nyc",
  "eslintConfig",
  "prettier",
  "lint-staged",
  "husky",
];
const PYTHON_TABLE =
  /^tool\.(pytest|coverage|tox|ruff|mypy|pyright|pylint|flake8|black|poe|hatch\.envs|pdm\.scripts)\b/;
const CARGO_TABLE =
  /^((workspace\.)?lints|workspace\.(default-members|exclude)|package\.(autotests|build)|test|lib|profile\.test)\b/;

function extractFromPackageJson(text: string): string {
  const manifest = parseObject(Buffer.from(text, "latin1").toString().trim() || "{}");
  return manifest && isWithinNestingDepth(manifest, MAX_DEPTH)
    ? JSON.stringify(PACKAGE_KEYS.map((key) => manifest[key]))
    : text;
}

/** Keeps the lines of a TOML file whose full key, such as `tool.ruff.select`, matches `wanted`. */
function extractFromToml(text: string, wanted: RegExp): string {
  let table = "";
  const isWanted = (line: string): boolean => {
    const bare = line.replace(/[\s"']/g, "");
    const header = /^\[\[?([\w.-]{1,200})\]\]?(#|$)/.exec(bare)?.[1];
    if (header) table = `${header}.`;
    return /^[^#]/.test(bare) && wanted.test(table + bare);
  };
  return text.split("\n").filter(isWanted).join("\n");
}

function extractFromPom(text: string): string {
  const element = (name: string): string => text.slice(text.indexOf(`<${name}>`), text.lastIndexOf(`</${name}>`));
  return ["build", "profiles", "modules", "packaging"].map(element).join();
}

const EXTRACTORS = new Map<string, (text: string) => string>([
  ["package.json", extractFromPackageJson],
  ["pom.xml", extractFromPom],
  ["pyproject.toml", (text): string => extractFromToml(text, PYTHON_TABLE)],
  ["Cargo.toml", (text): string => extractFromToml(text, CARGO_TABLE)],
]);

/** If this manifest can also configure checks, returns a function that extracts those settings from its text. */
export function findCheckSettingsExtractor(path: BytePath): ((text: string) => string) | undefined {
  return EXTRACTORS.get(path.slice(path.lastIndexOf("/") + 1));
}
