import { readFileSync } from "node:fs";
import { expect, test } from "vitest";

test("installing, linking or packing a checkout builds the dist/ that the command runs", () => {
  const { scripts } = JSON.parse(readFileSync(new URL("../../../package.json", import.meta.url), "utf8"));
  expect(scripts.prepare).toBe("npm run build");
});
