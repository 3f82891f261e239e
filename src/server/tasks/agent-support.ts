import { findAgent } from "../../agents/index.js";
import { findModel } from "../../config/lookup.js";
import type { Config } from "../../config/schema.js";
import type { AgentJob } from "../store/records.js";
import { throwInvalidRequest } from "./invalid-request.js";

/** Refuses a job that asks of its agent what the agent cannot do. */
export function assertAgentSupportsJob(config: Config, job: AgentJob, prompt: string, skill?: string): void {
  const agent = findAgent(config, job.agent);
  const efforts = agent.efforts(findModel(config, job.model));
  if (job.effort !== undefined && !efforts.includes(job.effort)) {
    throwInvalidRequest(
      efforts.length > 0
        ? `reasoning_effort for ${job.agent} on ${job.model} must be one of: ${efforts.join(", ")}.`
        : `${job.agent} does not support reasoning_effort; leave it out.`,
    );
  }
  if (skill !== undefined && !agent.readEvent)
    throwInvalidRequest(`${job.agent} does not support skill; leave it out.`);
  // The CLIs hand the schema to the model's API, which takes no other root.
  if (job.schema && agent.readEvent && JSON.parse(job.schema).type !== "object") {
    throwInvalidRequest(`json_schema for ${job.agent} must have "type": "object"; put the value in a property.`);
  }
  if (agent.maxPromptChars && agent.formatPrompt(prompt, skill).length > agent.maxPromptChars) {
    throwInvalidRequest(
      `${job.agent} takes at most ${agent.maxPromptChars} characters; commit large inputs and refer to them.`,
    );
  }
}
