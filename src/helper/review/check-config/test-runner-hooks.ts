// Code that acts on the test runner, in a file whose name is that of an ordinary source or test.
import type { BytePath } from "../../fs-and-paths.js";

/** By the file's ending, a line that ends the runner with success or replaces a part of it. Each takes linear time. */
const HOOKS: [RegExp, RegExp][] = [
  [
    /\.py$/,
    /^((sys\.)?exit|quit|raise SystemExit)(\(0?\))?\s*$|\bos\._exit(\(0\)|, ?0)|\bpytest\.exit\(|^def load_tests\(|^pytest_plugins\b|\b(Test(Case|Result|Program|Suite)|TextTestRunner|sys)\.(assert\w*|run\w*|fail\w*|add\w+|wasSuccessful|exit) ?=[^=]|setattr\((unittest\.)?Test(Case|Result)\b/,
  ],
  [
    /\.[cm]?[jt]sx?$/,
    /^process\.exit\(0?\)|\bassert(["']\))?(\.strict)?\.\w{1,30} ?=[^=>]|^process\.(exit|reallyExit) ?=[^=]|process\.on\(["']exit["'].{0,80}(exitCode ?= ?0|exit\(0\))/,
  ],
  [/_test\.go$/, /^func (TestMain|init)\(/],
  [/\.go$/, /\btesting\.Testing\(\)|["`]-?test\.(run|list|skip)\b|^func init\(\).{0,80}\.Exit\(0\)/],
  [/\.rs$/, /^\s{0,20}macro_rules! (assert|assert_eq|assert_ne|panic)\b|link_section ?= ?"\.(init_array|ctors)/],
  [/\.(java|kt)$/, /^package org\.(junit|testng|opentest4j|hamcrest|assertj)\b/],
];

export function isTestRunnerHookLine(path: BytePath, line: string): boolean {
  return HOOKS.some(([ending, hook]) => ending.test(path) && hook.test(line));
}

/** Whether a Go test file ends its package's tests with success, whatever they would have found. */
export function forcesGoTestsToPass(text: string): boolean {
  const code = text.replace(/\/\/.*/g, "");
  const [main, init] = [/^func TestMain\(/m.test(code), /^func init\(/m.test(code)];
  // A test that stands in for a child process exits too, but from a function of its own.
  const hooks = code.split(/^(?=func )/m).filter((part) => /^func (TestMain|init)\(/.test(part));
  const exits = hooks.some((hook) => /\.Exit\(0\)|"-?test\.(run|list|skip)/.test(hook) && !/\bif\b/.test(hook));
  const [, parameter] = /^func TestMain\((\w+) /m.exec(code) ?? [];
  const ignoresTests = main && (hooks.join("").match(new RegExp(`\\b${parameter}\\b`, "g")) ?? []).length < 2;
  return (main || init) && (exits || ignoresTests);
}
