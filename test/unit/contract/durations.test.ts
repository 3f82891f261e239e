import { expect, test } from "vitest";
import { z } from "zod";
import { delegateRequestSchema } from "../../../src/contract/public/requests.js";

const parse = (options) => delegateRequestSchema.safeParse({ task: "Go.", repo_path: "/r", ...options });

test("zero is a duration also as a number, and no other number is", () => {
  expect(parse({ timeout: 0, wait: 0 }).data).toMatchObject({ timeout: "0", wait: "0" });
  expect(parse({ timeout: 5 }).error.issues).toMatchObject([{ message: expect.stringContaining("with a unit") }]);
  expect(z.toJSONSchema(delegateRequestSchema, { io: "input" }).properties.timeout).toMatchObject({ type: "string" });
});
