import { z } from "zod";
import { envNameProblem } from "../contract/public/task-env.js";
import { descriptionSchema } from "./value-schemas.js";
import { withTextKind } from "./yaml/expected-value.js";

const oneLine = z.string().regex(/^\P{Cc}{0,8192}$/u, "must be one line");

/** The operator may set these in an image, although a task may not. */
const SEARCH_PATHS = ["PATH", "LD_LIBRARY_PATH"];

const imageEnv = z.record(z.string(), oneLine).superRefine((env, context) => {
  for (const name of Object.keys(env)) {
    const message = SEARCH_PATHS.includes(name) ? undefined : envNameProblem(name);
    if (message) context.addIssue({ code: "custom", path: [name], message });
  }
});

const commandListSchema = z.preprocess(
  (value) => (typeof value === "string" ? [value] : value),
  z.array(withTextKind("command", z.string().min(1))),
);

/** An image that a repository's `.agentbox.yaml` can choose. */
export const imageSchema = z.strictObject({
  description: descriptionSchema.optional(),
  /** When absent, the default sandbox image. */
  base: z
    .string()
    .regex(/^\w[\w.:/@-]{0,254}$/, "must be an image's name, such as golang:1.24")
    .optional(),
  packages: z.array(z.string().regex(/^\w[\w.+:=~-]*$/, "must be a package's name")).default([]),
  /** Shell commands, run as root while the image is built. */
  run: withTextKind("command", commandListSchema).default([]),
  env: imageEnv.default({}),
});
export type ImageConfig = z.output<typeof imageSchema>;
