import { z } from "zod";
import { configEntryNameSchema } from "../identifiers.js";
import { checkCommandSchema, testReportSchema } from "./requests.js";

function isPlainFolder(path: string): boolean {
  return /^\P{Cc}{1,400}$/u.test(path) && path.split("/").every((part) => !/^(|\.|\.\.|\.git)$/i.test(part));
}

/** A folder below a repository's top, which may become a mount point. */
export const dependencyFolderSchema = z
  .string()
  .refine(isPlainFolder, "must be a folder inside the repository, such as vendor or tools/bin");

const commandOrNone = z.union([checkCommandSchema, z.literal(false)], "must be a shell command, or false for none");
const trimmedPath = z.string().transform((path) => path.replace(/^\.\/|\/$/g, ""));

/** What a repository says about itself in `.agentbox.yaml`. */
export const projectFileSchema = z.strictObject({
  setup: commandOrNone.optional(),
  checks: commandOrNone.optional(),
  test_report: testReportSchema.optional(),
  allow_base_failures: z.boolean().optional(),
  image: configEntryNameSchema.optional(),
  services: z.array(configEntryNameSchema).max(8).optional(),
  dependency_folders: z.array(trimmedPath.pipe(dependencyFolderSchema)).max(32).optional(),
  local_only: z.boolean().optional(),
});
export type ProjectFile = z.output<typeof projectFileSchema>;
