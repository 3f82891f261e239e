const VENDORED_OR_BUILT = /^[._]|^(node_modules|vendor|third[-_]?party|external|deps|dist|build|out|target)$/;
const SAMPLES_AND_DOCS =
  /(^|[-_])(examples?|samples?|demos?|docs?|documentation|templates?|playgrounds?|tutorials?)$|^(site|website|www)$/;
const TEST_DATA = /(^|[-_])(fixtures?|testdata|bench(es|marks?)?)$|^fuzz(ing)?$/;
const TESTS_AND_TOOLING = /(^|[-_])(tests?|testing|e2e)$|^(specs?|hack|ci|scripts?)$/;

function hasSegment(folder: string, ...patterns: RegExp[]): boolean {
  return folder
    .toLowerCase()
    .split("/")
    .some((name) => patterns.some((pattern) => pattern.test(name)));
}

/** Whether the tests in this folder are not the project's own. */
export function isVendoredOrSampleFolder(folder: string): boolean {
  return hasSegment(folder, VENDORED_OR_BUILT, SAMPLES_AND_DOCS, TEST_DATA);
}

/** Whether this folder holds samples, docs, tests or tooling, so that a manifest in it is not a project to set up. */
export function isAuxiliaryFolder(folder: string): boolean {
  return isVendoredOrSampleFolder(folder) || hasSegment(folder, TESTS_AND_TOOLING);
}
