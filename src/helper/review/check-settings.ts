import type { BytePath } from "../files.js";

const PACKAGE_KEYS = [
  "scripts",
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
const CARGO_TABLE = /^((workspace\.)?lints|test|lib|profile\.test)\b/;

function ofPackage(text: string): string {
  try {
    const manifest = JSON.parse(Buffer.from(text, "latin1").toString().trim() || "{}");
    return JSON.stringify(PACKAGE_KEYS.map((key) => manifest[key]));
  } catch {
    return text;
  }
}

/** The lines of a TOML file whose dotted names, with their table's, begin as `wanted` says. */
function ofToml(text: string, wanted: RegExp): string {
  let table = "";
  const isWanted = (line: string): boolean => {
    const bare = line.replace(/[\s"']/g, "");
    const header = /^\[\[?([\w.-]{1,200})\]\]?(#|$)/.exec(bare)?.[1];
    if (header) table = `${header}.`;
    return /^[^#]/.test(bare) && wanted.test(table + bare);
  };
  return text.split("\n").filter(isWanted).join("\n");
}

const READERS = new Map<string, (text: string) => string>([
  ["package.json", ofPackage],
  ["pyproject.toml", (text): string => ofToml(text, PYTHON_TABLE)],
  ["Cargo.toml", (text): string => ofToml(text, CARGO_TABLE)],
]);

/** For a manifest that also configures checks, what picks that part out of its text. */
export function checkSettingsReader(path: BytePath): ((text: string) => string) | undefined {
  return READERS.get(path.slice(path.lastIndexOf("/") + 1));
}
