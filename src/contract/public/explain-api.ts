import { z } from "zod";
import { FAILURE_KINDS } from "../errors.js";
import { modelRequestLineSchema } from "./model-request-log-line.js";
import { outputRequestSchema, taskOrBatchSelectorSchema, taskSelectorSchema } from "./requests.js";
import { PHASES, resultSchema, STATES } from "./results.js";

/** One thing that an agent did, in the same form for every agent. All but `run_id` is untrusted. */
const stepSchema = z.object({
  run_id: z.string(),
  type: z
    .enum(["say", "think", "call", "result", "error", "output"])
    .describe("call is a tool call and result its answer. output is what a command agent or a check printed."),
  action: z.enum(["run", "read", "edit", "search", "other"]).optional().describe("What a call does."),
  tool: z.string().optional().describe("The agent's own name for the tool."),
  call_id: z.string().optional().describe("Pairs a result with its call, within a run."),
  text: z.string().describe("For a call, its command, path or pattern."),
  failed: z.boolean().optional(),
  truncated: z.boolean().optional().describe("The middle of the text is left out."),
});
export type AgentStep = z.output<typeof stepSchema>;

const runLabelSchema = z.object({
  run_id: z.string().optional().describe("Absent for the intake and the delivery, which are not runs."),
  type: z.enum(["intake", "agent", "check", "base_check", "delivery"]),
  title: z.string().describe("Such as: attempt 2, round 1: codex on gpt"),
  attempt: z.number().optional(),
  round: z.number().optional(),
});
export type RunRoleAndRound = z.output<typeof runLabelSchema>;

const spanSchema = z.object({ phase: z.enum(PHASES), started_at: z.string(), seconds: z.number() });

const timelineEntrySchema = runLabelSchema.extend({
  state: z.enum(STATES),
  kind: z.enum(FAILURE_KINDS).optional(),
  phases: z.array(spanSchema).describe("In order. While the state is running, the last phase has not ended."),
});
export type TimelineEntry = z.output<typeof timelineEntrySchema>;

const explanationSchema = resultSchema
  .pick({
    handle: true,
    invocation_id: true,
    label: true,
    state: true,
    phase: true,
    kind: true,
    repo: true,
    branch: true,
    publish: true,
    pull_request: true,
    started_at: true,
    completed_at: true,
    usage: true,
    mends: true,
    warnings: true,
  })
  .extend({
    type: z.enum(["delegation", "check", "batch"]),
    user: z.string().optional().describe("The task's user, if that is not the caller."),
    cause: z.string().describe("Why it ended as it did, or what it is doing, in one sentence."),
    next: z.string().describe("The next thing to try."),
    next_command: z.string().optional().describe("A shell command for that."),
    timeline: z
      .array(timelineEntrySchema)
      .describe("The intake, every run in the order of its start, and the delivery."),
    requests: z.array(modelRequestLineSchema).describe("The last 50 model requests, oldest first."),
    requests_truncated: z.boolean(),
    untrusted: z.object({
      notice: z.string(),
      last_steps: z
        .array(stepSchema)
        .describe("The last steps of the run that the cause is about, or of the run whose work was checked."),
      error_detail: z.string().optional(),
      check_output: z.string().optional().describe("The end of the output of checks that failed."),
    }),
  });
export type Explanation = z.output<typeof explanationSchema>;

const stepsRequestSchema = taskSelectorSchema.extend({
  run_id: z.string().max(200).optional().describe("Only this run's steps (default: all runs)"),
  cursor: z.string().max(4000).optional().describe("The cursor of the previous page; leave it out for the first page"),
});
export type AgentStepsRequest = z.output<typeof stepsRequestSchema>;

const stepPageSchema = resultSchema.pick({ handle: true, invocation_id: true, state: true, phase: true }).extend({
  doing: z.string().describe("What the task is doing or waiting for, in agentbox's words."),
  runs: z.array(runLabelSchema).describe("The runs that have steps, or will."),
  cursor: z.string().describe("Pass it to get the next page, or later the new steps. It stays valid after a restart."),
  more: z.boolean().describe("Another page is ready now. On the last page this is false and the state is not running."),
  untrusted: z.object({
    notice: z.string(),
    steps: z.array(stepSchema),
    setup_output: z.string().optional().describe("The last line of the set-up that the task waits for."),
  }),
});
export type AgentStepPage = z.output<typeof stepPageSchema>;

const patchRequestSchema = outputRequestSchema.omit({ artifact: true, tail: true });
export type PatchRequest = z.output<typeof patchRequestSchema>;

const patchPageSchema = resultSchema
  .pick({ handle: true, invocation_id: true, state: true, base: true, branch_base: true })
  .extend({
    run_id: z.string().describe("Pass it when you ask for later pages, since a running task may begin another round."),
    commit: z.string().optional().describe("Absent if nothing was collected."),
    complete: z.boolean().describe("False if the patch was too large to be kept whole."),
    size: z.number(),
    next_offset: z.number().describe("Equals size on the last page."),
    untrusted: z.object({ notice: z.string(), base64: z.string() }),
  });
export type PatchPage = z.output<typeof patchPageSchema>;

/** The part of the public API that says what a task did. */
export const explainApi = {
  explain_task: {
    summary:
      "Explain a task, check or batch: its timeline, model requests, last steps, the cause and what to try next.",
    request: taskOrBatchSelectorSchema,
    response: explanationSchema,
  },
  read_steps: {
    summary: "Read a page of what a task's agents said and did, also while they run. The steps are untrusted.",
    request: stepsRequestSchema,
    response: stepPageSchema,
  },
  read_patch: {
    summary: "Read a page of a task's patch byte for byte, binary files included, for git apply. It is untrusted.",
    request: patchRequestSchema,
    response: patchPageSchema,
  },
} as const;
