import { expect, test } from "vitest";
import { isValidRefName } from "../../../src/helper/git/packed-refs.js";

test.each(["a b", "a\n", "../../HEAD", "a..b", "a.lock", ".a", "a/", "a@{1}", "a^", "a\x7f", "x".repeat(1001)])(
  "bad name %# is no name for a tag",
  (name) => expect(isValidRefName(`refs/tags/${name}`)).toBe(false),
);
