import { z } from "zod";
import { KIB } from "../../util/units.js";
import { TOOLCHAIN_NAMES } from "../identifiers.js";
import { checkRequestSchema, repositoryFields, taskSelectorSchema } from "./requests.js";
import { checkResultSchema, warningSchema } from "./results.js";

const onboardRequestSchema = checkRequestSchema.pick({ timeout: true, env: true }).extend({
  ...repositoryFields,
  project_file: z
    .string()
    .max(128 * KIB)
    .optional()
    .describe("The text of an .agentbox.yaml to try in place of the committed one"),
});
export type OnboardRequest = z.output<typeof onboardRequestSchema>;

const toolchainUseSchema = z.object({
  tool: z.enum(TOOLCHAIN_NAMES),
  asked: z.string().optional(),
  source: z.string().optional().describe("The file that asks for it."),
  used: z.string().optional().describe("Absent if it could not be installed."),
});
export type ToolchainVersionReport = z.output<typeof toolchainUseSchema>;

const CAUSE_CODES = [
  "registry_login",
  "refused_host",
  "missing_library",
  "missing_command",
  "needs_service",
  "needs_network",
  "no_tests",
  "setup_failed",
  "tests_failed",
] as const;

const causeSchema = z.object({
  code: z.enum(CAUSE_CODES),
  message: z.string(),
  service: z.string().optional().describe("For needs_service, a name that the config lists."),
});
export type OnboardFailureCause = z.output<typeof causeSchema>;

const onboardResultSchema = z.object({
  repo: z.string(),
  commit: z.string(),
  projects: z.array(
    z.object({ folder: z.string(), ecosystem: z.string(), install: z.string(), test: z.string().optional() }),
  ),
  toolchains: z.array(toolchainUseSchema),
  services: z.array(z.string()),
  command: z.string().optional().describe("The test command, run from the top folder."),
  setup_seconds: z.number(),
  check: checkResultSchema.optional().describe("Absent if there is no test command and set-up did not fail."),
  causes: z.array(causeSchema).describe("Why set-up or the tests failed, most specific first."),
  warnings: z.array(warningSchema),
  untrusted: z.object({ notice: z.string(), setup_output: z.string().optional() }),
});
export type OnboardResult = z.output<typeof onboardResultSchema>;

/** The part of the public API for trying a repository. */
export const onboardApi = {
  onboard_repository: {
    summary: "Detect how to install and test a repository, run both once on its HEAD, and explain a failure.",
    request: onboardRequestSchema,
    response: onboardResultSchema,
  },
  cancel_check: {
    summary: "Stop a running check or onboarding. Its set-up stops too, unless another task needs it.",
    request: taskSelectorSchema,
    response: checkResultSchema,
  },
} as const;
