import { findAgent } from "../../agents/index.js";
import { checkCostLimit, findModel, resolveModelName } from "../../config/lookup.js";
import type { Config } from "../../config/schema.js";
import type { ContinueRequest, StartRequest } from "../../contract/public/requests.js";
import { resolveChecks } from "../projects/project.js";
import type { AgentRun } from "../rounds/attempts.js";
import type { AgentJob, Pairing, Strategy } from "../store/records.js";
import { checkSupport } from "./agent-support.js";
import type { Call } from "./call.js";
import { refuse } from "./refuse.js";

/** Each has a line in the result, whose size is bounded. */
const MAX_ROUNDS = 32;
/** Twice the longest line, so that the lines leave half of a result for the rest. */
const RESULT_CHARS_PER_ROUND = 1400;

type Asked = Pick<
  StartRequest,
  "agent" | "model" | "checks" | "protect" | "repair" | "escalate" | "attempts" | "first_pass"
>;

/** What a new task asks for. The project's own checks are added once its repository has been read. */
export function askedStrategy(config: Config, request: Asked): Strategy {
  const { attempts = 1 } = request;
  const listed: Partial<Pairing>[] = typeof attempts === "number" ? Array(attempts).fill({}) : (attempts as Pairing[]);
  return {
    checks: request.checks || undefined,
    checkTimeoutMs: config.limits.check_timeout,
    protect: request.protect ?? [],
    repair: request.repair ?? 0,
    escalate: (request.escalate ?? []).map((model) => resolveModelName(config, model)),
    attempts: listed.map(({ agent = request.agent, model = request.model ?? config.default_model }) => ({
      agent,
      model: resolveModelName(config, model),
    })),
    firstPass: request.first_pass ?? false,
  };
}

/** A follow-up goes on with the chosen run's agent and model, and with the escalations that lie beyond it. */
export function followUpStrategy(last: Strategy, { job, place }: AgentRun, request: ContinueRequest): Strategy {
  return {
    ...last,
    checks:
      request.checks === undefined
        ? last.checks
        : request.checks
          ? resolveChecks(request.checks, job.project)
          : undefined,
    protect: request.protect ?? last.protect,
    repair: request.repair ?? (request.checks === false ? 0 : last.repair),
    escalate: last.escalate.slice(place?.escalation ?? 0),
    attempts: [{ agent: job.agent, model: job.model }],
  };
}

export function modelsOf({ attempts, escalate }: Strategy): string[] {
  return [...new Set([...attempts.map(({ model }) => model), ...escalate])];
}

/** Refuses at the call what any later round would run into. */
export function checkStrategy(config: Config, strategy: Strategy, job: AgentJob, prompt: string, skill?: string): void {
  const { attempts, escalate, repair } = strategy;
  const rounds = attempts.length * (repair + 1) * (escalate.length + 1);
  const limit = Math.min(MAX_ROUNDS, Math.floor(config.limits.result_chars / RESULT_CHARS_PER_ROUND));
  if (rounds > limit) {
    refuse(`attempts, repair and escalate allow ${rounds} rounds together, and the limit is ${limit}; ask for fewer.`);
  }
  for (const { agent, model: first } of attempts) {
    findAgent(config, agent);
    for (const model of [first, ...escalate]) {
      findModel(config, model);
      checkCostLimit(config, model, job.maxCostUsd);
      checkSupport(config, { ...job, agent, model }, prompt, skill);
    }
  }
}

export function requireChecksToRepair({ repair, checks }: Strategy): void {
  if (repair > 0 && checks === undefined) {
    refuse("repair needs checks; give the command or auto, or commit it as checks in .agentbox.yaml.");
  }
}

/** The attempts with each agent's version, once the launcher has said that it can start them all. */
export async function withVersions({ launcher }: Call, attempts: Pairing[]): Promise<Pairing[]> {
  const agents = [...new Set(attempts.map(({ agent }) => agent))];
  const answers = await Promise.all(agents.map((agent) => launcher("check_agent", { agent })));
  return attempts.map((pairing) => ({ ...pairing, agentVersion: answers[agents.indexOf(pairing.agent)]?.version }));
}
