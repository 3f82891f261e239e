import { expect, test } from "vitest";
import { createRowAligner, renderTable } from "../../../src/cli/render/table.js";

test("columns line up by what a terminal shows, for CJK text, emoji and combining accents", () => {
  const rows = [
    ["LABEL", "TOKENS", "STATE"],
    ["日本語の", "5", "done"],
    ["👩‍💻 ok", "十", "done"],
    ["cafe\u0301", "1,200", "done"],
  ];
  expect(renderTable(rows, [false, true]).split("\n")).toEqual([
    "LABEL     TOKENS  STATE",
    "日本語の       5  done",
    "👩‍💻 ok         十  done",
    "cafe\u0301       1,200  done",
  ]);
});

test("a cell stays on its line, and is measured as it is printed", () => {
  const rows = [
    ["a\n\u001b", "x"],
    ["b", "y"],
  ];
  expect(renderTable(rows)).toBe("a\\n\\u001b  x\nb          y");
});

test("a later row widens a column for the rows after it", () => {
  const alignRow = createRowAligner([["ab", "x"]]);
  const rows = ["a", "漢字", "a"].map((cell) => alignRow([cell, "x"]));
  expect(rows).toEqual(["a   x", "漢字  x", "a     x"]);
});
