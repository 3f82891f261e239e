import { findAgent } from "../../agents/index.js";
import { findModel } from "../../config/lookup.js";
import type { Config } from "../../config/schema.js";
import type { AgentJob } from "../store/records.js";
import { refuse } from "./refuse.js";

/** Refuses a job that asks of its agent what the agent cannot do. */
export function checkSupport(config: Config, job: AgentJob, prompt: string, skill?: string): void {
  const agent = findAgent(config, job.agent);
  const efforts = agent.efforts(findModel(config, job.model));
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
  if (agent.maxPromptChars && agent.formatPrompt(prompt, skill).length > agent.maxPromptChars) {
    refuse(`${job.agent} takes at most ${agent.maxPromptChars} characters; commit large inputs and refer to them.`);
  }
}
