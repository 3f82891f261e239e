import type { ModelConfig } from "../../config/models.js";
import { type MendCounts, sumMends } from "../../contract/public/reply-mend-counts.js";
import type { Warning } from "../../contract/public/results.js";
import type { Run } from "../store/records.js";

/** A model slips now and then on any server. One whose server cannot parse its calls does so on most turns. */
const SUSPECT_SHARE = 0.5;

interface Parser {
  code: string;
  count(mends: MendCounts): number | undefined;
  symptom: string;
  /** By backend. */
  fixes: Record<"vllm" | "llama_cpp" | "ollama", string>;
}

const PARSERS: Parser[] = [
  {
    code: "tool_parser",
    count: ({ text_call }) => text_call,
    symptom: "wrote tool calls as text, so its server's tool parser looks wrong",
    fixes: {
      vllm: "start vLLM with --enable-auto-tool-choice and the --tool-call-parser of the model's family",
      llama_cpp: "start llama-server with --jinja, and with --chat-template-file if the model's template has no tools",
      ollama: "give Ollama a model whose TEMPLATE or PARSER handles tools",
    },
  },
  {
    code: "reasoning_parser",
    count: ({ think_tags }) => think_tags,
    symptom: "left think tags in its text, so its server's reasoning parser looks wrong",
    fixes: {
      vllm: "start vLLM with the --reasoning-parser of the model's family",
      llama_cpp: "start llama-server with --jinja and --reasoning-format deepseek",
      ollama: "give Ollama a model for which ollama show lists thinking",
    },
  },
];

/** Any of these servers may be behind a remote model's endpoint. */
function fixFor({ fixes }: Parser, backend = ""): string {
  const own = Object.entries(fixes).find(([name]) => name === backend);
  return own?.[1] ?? Object.values(fixes).join(", or ");
}

/** Advice for each model whose replies needed so many mends that its server is probably set up wrongly. */
export function mendedReplyWarnings(runs: Run[], models: Record<string, ModelConfig>): Warning[] {
  const modelOf = ({ job }: Run): string => (job.type === "agent" ? job.model : "");
  return [...new Set(runs.map(modelOf))].flatMap((model) => {
    const own = runs.filter((run) => modelOf(run) === model);
    const mends = sumMends(...own.map((run) => run.mends)) ?? {};
    // Each run's last reply is an answer, which has no call to mend.
    const chances = own.reduce((sum, { usage }) => sum + Math.max(0, usage.requests - 1), 0) - (mends.go_on ?? 0);
    return PARSERS.filter(({ count }) => (count(mends) ?? 0) > Math.max(0, chances * SUSPECT_SHARE)).map((parser) => ({
      code: parser.code,
      message: `Model ${model} ${parser.symptom}; ${fixFor(parser, models[model]?.backend)}.`,
    }));
  });
}
