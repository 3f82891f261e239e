// Which files of a repository say how it is built. The helper loads this too, so it imports nothing.

export const joinRegExpSources = (...patterns: RegExp[]): string => patterns.map(({ source }) => source).join("|");

const REQUIREMENTS = /([\w.-]+[-_])?(requirements|constraints)([-_.][\w.-]+)?\.txt|requirements\/[^/]+\.txt/;

const MANIFESTS = joinRegExpSources(
  /package(-lock)?\.json|npm-shrinkwrap\.json|\.npmrc|pnpm-(lock|workspace)\.yaml|\.pnpmfile\.cjs/,
  /yarn\.lock|\.yarnrc(\.yml)?|bun\.lockb?|bunfig\.toml|patches\/[^/]+\.patch|[^/]+\.(tgz|whl|prisma)/,
  /pyproject\.toml|setup\.(py|cfg)|uv\.(lock|toml)|poetry\.(lock|toml)|Pipfile(\.lock)?|\.python-version/,
  REQUIREMENTS,
  /go\.(mod|sum|work)|Cargo\.(toml|lock)|\.cargo\/config(\.toml)?|Gemfile(\.lock)?|composer\.(json|lock)/,
  /pom\.xml|\.mvn\/(extensions\.xml|maven\.config)|(build|settings)\.gradle(\.kts)?|gradle\.lockfile|libs\.versions\.toml/,
);

const VERSION_FILES =
  /\.nvmrc|\.(node|python|go|java|bun)-version|rust-toolchain(\.toml)?|\.tool-versions|\.?mise\.toml/;

/** The files whose text detection reads. */
const READ = joinRegExpSources(
  /package\.json|pyproject\.toml|setup\.(py|cfg)|tox\.ini|go\.(mod|work)|Cargo\.toml|pom\.xml/,
  /\.github\/workflows\/[^/]+\.ya?ml/,
  REQUIREMENTS,
  VERSION_FILES,
);

/** Files that detection only looks for. */
const MARKERS =
  /pytest\.ini|conftest\.py|manage\.py|mix\.exs|build\.sbt|Package\.swift|pubspec\.yaml|[^/]+\.(sln|csproj)/;

const named = (names: string): RegExp => new RegExp(`(^|[\t/])(${names})$`);
const [manifest, read] = [named(MANIFESTS), named(READ)];

/** Matches the path, or the `ls-tree` record, of any file that matters to detection. */
export const DETECTION_FILE_PATTERN = named(`${MANIFESTS}|${READ}|${MARKERS.source}`);
export const PYTHON_TEST_FILE_PATTERN = named(/(test_[^/]*|[^/]+_test|tests?)\.py/.source);

/** Whether a change to this file can change what a package manager installs. */
export function isManifest(path: string): boolean {
  return manifest.test(path);
}

export function isReadByDetection(path: string): boolean {
  return read.test(path);
}
