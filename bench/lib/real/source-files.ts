// Tells code, tests and manifests apart by the conventions of each language.

/** `line` is code that changes what is compiled, and nothing that a test sees. */
const LANGUAGES = [
  { name: "Rust", manifests: ["Cargo.toml"], source: /\.rs$/, line: (n) => `#[doc(hidden)] pub const B: u64 = ${n};` },
  { name: "Go", manifests: ["go.mod"], source: /\.go$/, line: (n) => `var BenchRound${n} = ${n}` },
  { name: "Java", manifests: ["pom.xml"], source: /\.java$/, line: (n) => `final class BenchRound${n} {}` },
  { name: "Python", manifests: ["pyproject.toml", "setup.py"], source: /\.py$/, line: (n) => `_bench_round = ${n}` },
  { name: "Node", manifests: ["package.json"], source: /\.[cm]?[jt]sx?$/, line: (n) => `Number(${n});` },
];

const TEST = /(^|\/)(tests?|__tests__|specs?|testdata)\/|(^|\/)(test_[^/]*|conftest)\.py$|[._](test|spec)\.\w+$/;
const MANIFEST =
  /(^|\/)(package\.json|pyproject\.toml|setup\.(py|cfg)|requirements[^/]*|go\.(mod|sum)|Cargo\.toml|pom\.xml|[^/]*[.-]lock(\.\w+)?)$/;
const NOT_PRODUCT =
  /(^|\/)(\.|_?(docs?|examples?|bench\w*|fuzz|scripts|website)\/|build\.rs$|(module|package)-info\.)|\.(d|config)\.\w+$/;

export const languageOf = (topFiles) =>
  LANGUAGES.find(({ manifests }) => manifests.some((file) => topFiles.includes(file)));

export const isTest = (path) => TEST.test(path);
export const isManifest = (path) => MANIFEST.test(path);
export const isCode = (path, { source }) =>
  source.test(path) && !isTest(path) && !isManifest(path) && !NOT_PRODUCT.test(path);
