import { findEventReader } from "../../agents/index.js";
import { requireAllowedModels } from "../../config/lookup.js";
import { AgentboxError } from "../../contract/errors.js";
import type { ContinueRequest } from "../../contract/public/requests.js";
import { requireMayLeave } from "../lifecycle/local-only.js";
import { UNVERIFIED } from "../projects/project-warnings.js";
import { viewOf } from "../results/view.js";
import { headOf } from "../rounds/attempts.js";
import { sessionAfter } from "../rounds/new-runs.js";
import { wholeTask } from "../rounds/prompt.js";
import { checkSchema } from "../schemas/validator.js";
import type { AgentJob, Idempotency, Invocation, Strategy } from "../store/records.js";
import type { Call } from "./call.js";
import { gapsAfter, standingWarnings, startingPoint } from "./follow-up.js";
import { checkPromptSize, followUpJob, subjectOf } from "./jobs.js";
import { selectInvocation } from "./select.js";
import { admit } from "./start.js";
import { checkStrategy, followUpStrategy, modelsOf, requireChecksToRepair, withVersions } from "./strategy.js";

const NEW_SESSION = {
  code: "new_session",
  message: "The agent had no session to resume, so it began a new one and was given the earlier prompt again.",
};

async function follow(call: Call, request: ContinueRequest, idempotency?: Idempotency): Promise<Invocation> {
  const { store, user } = call;
  const { handle } = request;
  const previous = selectInvocation(call, { handle });
  const conversation = store.conversations.get(handle);
  if (previous.state === "running") {
    throw new AgentboxError("wrong_state", `${handle} is still running; wait for it or cancel it, then continue.`);
  }
  if (conversation.closedAt) {
    throw new AgentboxError("wrong_state", `${handle} was cleaned up, so it cannot go on; start a new task.`);
  }
  const { lead: run } = viewOf(store, previous);
  const asked = followUpStrategy(previous.strategy as Strategy, run, request);
  requireAllowedModels(call.config, user, modelsOf(asked));
  const job = followUpJob(call.config, previous.job as AgentJob, request, asked);
  checkStrategy(call.config, asked, job, request.prompt);
  requireChecksToRepair(asked);
  const place = { user, path: conversation.repository.work_tree, ref: "HEAD", branch: conversation.branch };
  const [attempts, { repository, branch_tip }] = await Promise.all([
    withVersions(call, asked.attempts),
    call.launcher("resolve_repo", place),
    request.json_schema && checkSchema(job.schema, user),
    requireMayLeave(call, conversation, job, modelsOf(asked)),
  ]);
  if (repository.common_dir !== conversation.repository.common_dir) {
    const sentence = `${place.path} is no longer the repository that ${handle} began in; start a new task.`;
    throw new AgentboxError("repository_refused", sentence);
  }

  const unsent = headOf(run) !== previous.base || previous.inheritsWork ? headOf(run) : undefined;
  const start = startingPoint(conversation, branch_tip, previous.delivered ? undefined : unsent);
  const session = sessionAfter(run);
  const forgot = !session && findEventReader(job.agent) !== undefined;
  const earlier = forgot ? `${wholeTask(call, previous.id)}\n\nFollow-up:\n\n` : "";
  const draft = {
    ...start,
    warnings: [
      ...start.warnings,
      ...standingWarnings(previous, run),
      ...gapsAfter(previous, run, start.base),
      ...(forgot ? [NEW_SESSION] : []),
      ...(request.checks === undefined ? previous.warnings.filter(({ code }) => code === UNVERIFIED.code) : []),
    ],
    // A task that is told again needs its skill again.
    job: { ...job, skill: forgot ? (previous.job as AgentJob).skill : undefined },
    strategy: { ...asked, attempts },
    repository,
    previousId: previous.id,
    label: request.label ?? previous.label,
    subject: subjectOf(request.label, request.prompt),
    idempotency,
  };
  return admit(call, { conversation, draft, prompt: `${earlier}${request.prompt}`, session });
}

/** Accepts a follow-up. Of two that race, the second finds the first running. */
export function continueTask(call: Call, request: ContinueRequest, idempotency?: Idempotency): Promise<Invocation> {
  checkPromptSize(request.prompt, call.config.limits);
  // Before the lock, where a wait would show that someone else has this handle.
  selectInvocation(call, { handle: request.handle });
  return call.locks.run(request.handle, () => follow(call, request, idempotency));
}
