import { isManifest, joinRegExpSources } from "../../ecosystems/manifest-names.js";

/** Matches a path if its file name is one of `files`, or any folder above it is one of `folders`. */
function pathMatcher(files: RegExp[], folders: RegExp[]): (path: string) => boolean {
  const pattern = new RegExp(`(^|/)((${joinRegExpSources(...files)})$|(${joinRegExpSources(...folders)})/)`);
  return (path) => pattern.test(path);
}

export const isTestPath = pathMatcher(
  [
    /[^/]+[._-](test|spec)\.([cm]?[jt]sx?)|[^/]+\.(cy|e2e|test-d|tst)\.[cm]?[jt]sx?|test(-[^/]+)?\.[cm]?[jt]sx?/,
    /test_[^/]+\.(py|rb|c|cc|cpp|sh|lua)|tests?\.(py|rs|rb|sh)/,
    /[^/]+_(tests?|spec|unittest)\.(py|go|rs|rb|c|cc|cpp|exs|dart|sh|lua|php|clj)/,
    /([^/]*(Tests?|TestCase|[a-z]IT)|Test[A-Z][^/]*)\.(java|kt|scala|groovy|cs|php|swift)|[^/]+Spec\.(scala|groovy)/,
    /[^/]+\.(snap|ambr|golden|bats|feature)/,
  ],
  [
    /[Tt]ests?|spec|e2e|cypress|(unit|integration|e2e|functional|acceptance)[-_]?[Tt]ests?|androidTest|[^/]+\.Tests?/,
    /__(tests?|snapshots|mocks|fixtures)__|test[-_]?([Dd]ata|[Ff]ixtures)|fixtures/,
  ],
);

export const isDocsPath = pathMatcher(
  [/[^/]+\.(md|mdx|rst|adoc)|(README|CHANGES|CHANGELOG|HISTORY|NEWS|AUTHORS|CONTRIBUTORS|LICENSE)(\.txt)?/],
  [/docs?|\.changeset|changelog\.d|\.github/],
);

export const isCheckConfigPath = pathMatcher(
  [
    /\.agentbox\.ya?ml|\.(gitlab-ci|travis|drone|woodpecker|cirrus)\.ya?ml|Jenkinsfile|\.?codecov\.ya?ml/,
    /(azure-pipelines|bitbucket-pipelines|\.?appveyor|cloudbuild|\.?lefthook|\.pre-commit-config|Taskfile)\.ya?ml/,
    /(GNUm|M|m)akefile|[^/]+\.mk|\.?[Jj]ustfile|Rakefile|CMakeLists\.txt|\.bazelrc|gradlew|mvnw/,
    /(jest|vitest|vite|playwright|cypress|karma|ava|wdio|babel|eslint|prettier|stylelint)\.(config|conf|setup|workspace)\.[^/]+/,
    /\.(mocha|nyc|c8|eslint|prettier|stylelint|babel|lintstaged|oxlint)rc(\.[^/]+)?|\.(eslint|prettier)ignore/,
    /(biome|deno)\.jsonc?|[jt]sconfig(\.[^/]+)?\.json|setupTests\.[jt]sx?/,
    /(conftest|noxfile|sitecustomize|usercustomize)\.py|\.?(pytest|tox|mypy|ruff)\.(ini|toml)|setup\.cfg/,
    /\.(flake8|coveragerc)|\.?pylintrc|pyrightconfig\.json/,
    /\.golangci\.\w+|\.?(clippy|rustfmt|nextest)\.toml|\.cargo\/config(\.toml)?/,
    /\.rspec|\.rubocop(_todo)?\.yml|(spec|rails|test)_helper\.rb|(phpunit|checkstyle)\.xml(\.dist)?/,
  ],
  [
    /\.github\/(workflows|actions)|\.(gitea|forgejo)\/workflows|\.gitlab\/ci|\.(circleci|buildkite|husky)|\.?git-?hooks/,
  ],
);

const isOtherManifest = pathMatcher(
  [
    /bun\.lockb?|deno\.lock|pdm\.lock|pixi\.(toml|lock)|pylock\.toml|environment\.ya?ml|requirements[^/]*\.in/,
    /go\.work\.sum|[^/]+\.(gemspec|csproj|fsproj|cabal)|packages\.(config|lock\.json)|Directory\.Packages\.props/,
    /mix\.(exs|lock)|pubspec\.(yaml|lock)|Package\.(swift|resolved)|Podfile(\.lock)?|build\.sbt|flake\.(nix|lock)/,
    /vcpkg\.json|conanfile\.(txt|py)|MODULE\.bazel|\.gitmodules|\.lfsconfig/,
  ],
  [/gradle\/dependency-locks/],
);

export function isDependencyFile(path: string): boolean {
  return isManifest(path) || isOtherManifest(path);
}
