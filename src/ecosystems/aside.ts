const COPIES = /^[._]|^(node_modules|vendor|third[-_]?party|external|deps|dist|build|out|target)$/;
const SHOWCASES =
  /(^|[-_])(examples?|samples?|demos?|docs?|documentation|templates?|playgrounds?|tutorials?)$|^(site|website|www)$/;
const TEST_DATA = /(^|[-_])(fixtures?|testdata|bench(es|marks?)?)$|^fuzz(ing)?$/;
const TESTS_AND_TOOLING = /(^|[-_])(tests?|testing|e2e)$|^(specs?|hack|ci|scripts?)$/;

function passesThrough(folder: string, ...patterns: RegExp[]): boolean {
  return folder
    .toLowerCase()
    .split("/")
    .some((name) => patterns.some((pattern) => pattern.test(name)));
}

/** Whether the tests in this folder are not the project's own. */
export function hasOthersTests(folder: string): boolean {
  return passesThrough(folder, COPIES, SHOWCASES, TEST_DATA);
}

/** Whether a manifest in this folder is about the product, or is its tests' data, and is no part of it. */
export function isAside(folder: string): boolean {
  return hasOthersTests(folder) || passesThrough(folder, TESTS_AND_TOOLING);
}
