import type { Agent } from "../../agents/agent.js";
import { findAgent } from "../../agents/index.js";
import { findModel } from "../../contract/config/lookup.js";
import { protocolsOf } from "../../contract/config/models.js";
import type { Config } from "../../contract/config/schema.js";
import { AgentboxError } from "../../contract/errors.js";
import type { AgentJob } from "../store/records.js";

function refuse(sentence: string): never {
  throw new AgentboxError("invalid_request", sentence);
}

/** The models that an agent can run on. The gateway does not translate, so the two must share a protocol. */
export function modelsFor(config: Config, { protocols }: Agent): string[] {
  return Object.entries(config.models)
    .filter(([, model]) => !protocols || protocolsOf(model).some((protocol) => protocols.includes(protocol)))
    .map(([name]) => name);
}

/** Refuses a job that asks of its agent what the agent cannot do. */
export function checkSupport(config: Config, job: AgentJob, prompt: string, skill?: string): void {
  const agent = findAgent(config, job.agent);
  const efforts = agent.efforts(findModel(config, job.model));
  const models = modelsFor(config, agent);
  if (!models.includes(job.model)) {
    const advice = models.length > 0 ? `choose one of: ${models.join(", ")}` : "configure a model that speaks it";
    refuse(`${job.agent} speaks the ${agent.protocols?.join(" or ")} protocol, and ${job.model} does not; ${advice}.`);
  }
  if (job.effort !== undefined && !efforts.includes(job.effort)) {
    refuse(
      efforts.length > 0
        ? `reasoning_effort for ${job.agent} on ${job.model} must be one of: ${efforts.join(", ")}.`
        : `${job.agent} does not support reasoning_effort; leave it out.`,
    );
  }
  if (skill !== undefined && !agent.readEvent) refuse(`${job.agent} does not support skill; leave it out.`);
  // The CLIs hand the schema to the model's API, which takes no other root.
  if (job.schema && agent.readEvent && JSON.parse(job.schema).type !== "object") {
    refuse(`json_schema for ${job.agent} must have "type": "object"; put the value in a property.`);
  }
  if (agent.maxPromptChars && agent.framePrompt(prompt, skill).length > agent.maxPromptChars) {
    refuse(`${job.agent} takes at most ${agent.maxPromptChars} characters; commit large inputs and refer to them.`);
  }
}
