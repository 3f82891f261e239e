import type { ProviderName } from "./providers.js";
import { type Effort, effortRange } from "./reasoning-efforts.js";

/** A value of `thinking.type` in Messages. `enabled` takes a budget, and `between_tools` is nearly `disabled`. */
export type ThinkingType = "enabled" | "adaptive" | "disabled" | "between_tools";

/** What a model accepts, whoever serves it. Where a trait is absent, the agent's request is left as it is. */
export interface ModelTraits {
  /** Empty for a model that refuses to be given an effort. */
  efforts?: readonly Effort[];
  /** Only for Claude. */
  thinking?: readonly ThinkingType[];
  /** It reasons even if the request does not ask it to. */
  reasonsByDefault?: boolean;
  /** It refuses its own thinking once anything before that thinking has changed. */
  bindsThinking?: boolean;
  refusedFields?: readonly string[];
  refusedWhileReasoning?: readonly string[];
  refusesForcedTool?: boolean;
  /** It refuses a conversation that ends with an assistant's turn. */
  refusesPrefill?: boolean;
  maxOutputTokens?: number;
}

const SAMPLING = ["temperature", "top_p", "top_k"];
const PENALTIES_AND_STOP = ["frequency_penalty", "presence_penalty", "stop"];
const LOW_TO_HIGH = effortRange("low", "high");
const LOW_TO_XHIGH = effortRange("low", "xhigh");
const LOW_TO_MAX = effortRange("low", "max");

const CLAUDE_3: ModelTraits = { efforts: [], thinking: ["disabled"], maxOutputTokens: 4096 };
const CLAUDE_4: ModelTraits = {
  efforts: [],
  thinking: ["enabled", "disabled"],
  refusedWhileReasoning: SAMPLING,
  maxOutputTokens: 64_000,
};
const CLAUDE_4_6: ModelTraits = {
  efforts: [...LOW_TO_HIGH, "max"],
  thinking: ["adaptive", "enabled", "disabled"],
  refusedWhileReasoning: SAMPLING,
  refusesPrefill: true,
  maxOutputTokens: 128_000,
};
const CLAUDE_4_7: ModelTraits = {
  ...CLAUDE_4_6,
  efforts: LOW_TO_MAX,
  thinking: ["adaptive", "disabled"],
  refusedFields: SAMPLING,
};
const CLAUDE_5: ModelTraits = { ...CLAUDE_4_7, reasonsByDefault: true };
const CLAUDE_5_5: ModelTraits = { ...CLAUDE_5, thinking: ["adaptive"], bindsThinking: true, refusesForcedTool: true };

const GPT_4: ModelTraits = { efforts: [], refusedFields: ["verbosity"] };
const GPT_5: ModelTraits = {
  reasonsByDefault: true,
  refusedFields: [...SAMPLING, ...PENALTIES_AND_STOP],
  maxOutputTokens: 128_000,
};
const GPT_5_2: ModelTraits = {
  efforts: ["none", ...LOW_TO_XHIGH],
  refusedFields: ["stop"],
  refusedWhileReasoning: [...SAMPLING, ...PENALTIES_AND_STOP],
  maxOutputTokens: 128_000,
};

const GEMINI: ModelTraits = { efforts: LOW_TO_HIGH, reasonsByDefault: true, maxOutputTokens: 65_536 };
const GROK: ModelTraits = { efforts: [], reasonsByDefault: true, refusedFields: PENALTIES_AND_STOP };

/** A pattern for the name, the first version to which the row applies, and the traits. */
type Row = [name: RegExp, since: string, traits: ModelTraits];

/**
 * The first row that fits is used, so a model that is newer than the table gets the traits of its family's newest.
 * Patterns see a name in lower case, with dashes for dots, from its family's word on.
 */
const TABLE: Row[] = [
  [/^claude/, "5.6", CLAUDE_5_5],
  [/^claude.*haiku/, "5.5", { ...CLAUDE_5, bindsThinking: true }],
  [/^claude.*sonnet/, "5.5", { ...CLAUDE_5_5, thinking: ["adaptive", "between_tools"] }],
  [/^claude/, "5.5", CLAUDE_5_5],
  [/^claude.*(fable|mythos)/, "5.1", CLAUDE_5_5],
  [/^claude.*mythos-preview/, "", { ...CLAUDE_5, efforts: [...LOW_TO_HIGH, "max"], thinking: ["adaptive"] }],
  [/^claude.*(fable|mythos)/, "5", { ...CLAUDE_5, thinking: ["adaptive"] }],
  [/^claude/, "5", CLAUDE_5],
  [/^claude/, "4.7", CLAUDE_4_7],
  [/^claude/, "4.6", CLAUDE_4_6],
  [/^claude.*opus/, "4.5", { ...CLAUDE_4, efforts: LOW_TO_HIGH }],
  [/^claude.*opus/, "4", { ...CLAUDE_4, maxOutputTokens: 32_000 }],
  [/^claude/, "3.7", CLAUDE_4],
  [/^claude/, "3.5", { ...CLAUDE_3, maxOutputTokens: 8192 }],
  [/^claude/, "3", CLAUDE_3],

  [/^gpt-oss/, "", { efforts: LOW_TO_HIGH, reasonsByDefault: true }],
  [/^gpt-(35|3-5|4)(-turbo|-\d{4}|$)/, "", { ...GPT_4, maxOutputTokens: 4096 }],
  [/^gpt-(5-chat|4o)/, "", { ...GPT_4, maxOutputTokens: 16_384 }],
  [/^gpt-4-1/, "", { ...GPT_4, maxOutputTokens: 32_768 }],
  [/^gpt.*-chat/, "5.1", { ...GPT_5, efforts: ["medium"], maxOutputTokens: 16_384 }],
  [/^gpt-6-(sol|luna|1-terra)/, "", { ...GPT_5, efforts: ["none", ...LOW_TO_MAX] }],
  [/^gpt/, "6", { ...GPT_5, efforts: LOW_TO_MAX }],
  [/^gpt.*-pro\b/, "5.2", { ...GPT_5, efforts: effortRange("medium", "xhigh") }],
  [/^gpt.*-pro\b/, "5", { ...GPT_5, efforts: ["high"] }],
  [/^gpt-5-(1-codex-max|[23]-codex)/, "", { ...GPT_5, efforts: LOW_TO_XHIGH }],
  [/^gpt-5(-1)?-codex/, "", { ...GPT_5, efforts: LOW_TO_HIGH }],
  [/^gpt/, "5.6", { ...GPT_5_2, efforts: ["none", ...LOW_TO_MAX], reasonsByDefault: true }],
  [/^gpt/, "5.5", { ...GPT_5_2, reasonsByDefault: true }],
  [/^gpt/, "5.2", GPT_5_2],
  [/^gpt/, "5.1", { ...GPT_5_2, efforts: ["none", ...LOW_TO_HIGH] }],
  [/^gpt/, "5", { ...GPT_5, efforts: effortRange("minimal", "high") }],
  [/^o[134](-|$)/, "", { ...GPT_5, efforts: LOW_TO_HIGH, maxOutputTokens: 100_000 }],

  [/^gemini-4-(neon|hydrogen)/, "", { efforts: LOW_TO_XHIGH, reasonsByDefault: true }],
  [/^gemini/, "4", { efforts: LOW_TO_HIGH, reasonsByDefault: true }],
  [/^gemini/, "3.7", GEMINI],
  [/^gemini.*flash/, "3", { ...GEMINI, efforts: effortRange("minimal", "high") }],
  [/^gemini-3-pro/, "", { ...GEMINI, efforts: ["low", "high"] }],
  [/^gemini.*flash/, "2.5", { ...GEMINI, efforts: effortRange("none", "high") }],
  [/^gemini/, "2.5", GEMINI],
  [/^gemini/, "1", { efforts: [], maxOutputTokens: 8192 }],
  [/^gemini/, "", { efforts: LOW_TO_HIGH }],

  [/^grok.*non-reasoning/, "", { efforts: [] }],
  [/^grok-4-20.*multi-agent/, "", { ...GROK, efforts: LOW_TO_XHIGH }],
  [/^grok-(4-20|code|build-0)/, "", GROK],
  [/^grok/, "4.6", { ...GROK, efforts: LOW_TO_XHIGH }],
  [/^grok/, "4.5", { ...GROK, efforts: LOW_TO_HIGH }],
  [/^grok/, "4.3", { ...GROK, efforts: ["none", ...LOW_TO_HIGH] }],
  [/^grok/, "4", GROK],
  [/^grok-3-mini/, "", { ...GROK, efforts: ["low", "high"] }],
  [/^grok/, "2", { efforts: [] }],

  [/^deepseek-chat$/, "", { efforts: [] }],
  [/^deepseek-reasoner$/, "", { efforts: [], reasonsByDefault: true, refusesForcedTool: true }],
  [
    /^deepseek-(flash|pro|v[4-9])/,
    "",
    { efforts: [...LOW_TO_HIGH, "max"], reasonsByDefault: true, refusesForcedTool: true },
  ],

  [/^mistral-large(-latest|-[4-9]\b)/, "", { efforts: LOW_TO_HIGH }],
  [/^(mistral-(small|medium)|magistral-\w+|devstral(-\w+)?)-latest/, "", { efforts: ["none", "high"] }],
  [/^mistral-(medium-3-5|(small|medium)-2[6-9]\d\d)/, "", { efforts: ["none", "high"] }],
  [/^(mistral-large-(3|2\d{3})$|codestral|ministral-\d+b-(latest|\d{4})$)/, "", { efforts: [] }],
];

/** Hosts of open models that allow less than the models do, with a pattern for the names that it concerns. */
const HOST_LIMITS: [ProviderName, RegExp, ModelTraits][] = [
  ["groq", /qwen3\.\d/i, { efforts: ["none", ...LOW_TO_HIGH], maxOutputTokens: 16_384 }],
  ["groq", /llama/i, { efforts: [] }],
  ["groq", /./, { efforts: ["none", ...LOW_TO_HIGH] }],
  ["cerebras", /./, { efforts: ["none", ...LOW_TO_HIGH] }],
  ["fireworks", /./, { efforts: ["none", ...LOW_TO_HIGH] }],
  ["together", /./, { efforts: LOW_TO_HIGH }],
];

const FAMILY = /(?<![a-z\d])(claude|gpt|gemini|grok|deepseek|m(?:in|ag)?istral|codestral|devstral)-.*|^o\d.*/;
/** Neither a date nor a size such as `32k` is a minor version. */
const VERSION = /-(\d{1,2})(?!\d)(?:-(\d{1,2})(?![\da-z]))?/;

/** Minor versions count as whole numbers, so 5.10 comes after 5.9. */
function versionRank(major: string | undefined, minor: string | undefined): number {
  return Number(major ?? 0) * 100 + Number(minor ?? 0);
}

/** A model's name as the patterns see it, and its version. Undefined if it is of no known family. */
function readName(modelName: string): { name: string; version: number } | undefined {
  const plain = modelName
    .toLowerCase()
    .replace(/^.*\//, "")
    .replace("chatgpt", "gpt")
    .replace(/[._:@ ]/g, "-");
  // An open model that was trained on another's output often has that one's name in its own.
  const name = plain.includes("distill") ? undefined : FAMILY.exec(plain)?.[0];
  if (!name) return undefined;
  const [, major, minor] = VERSION.exec(name) ?? [];
  const version =
    major === undefined && name.endsWith("-latest") ? Number.POSITIVE_INFINITY : versionRank(major, minor);
  return { name, version };
}

/** From 5.4 on, GPT refuses tools on Chat while it reasons. The `pro` and `codex` models have no Chat at all. */
export function needsResponsesApi(modelName: string): boolean {
  const { name = "", version = 0 } = readName(modelName) ?? {};
  if (/^(gpt-|o\d).*\b(pro|codex)\b/.test(name)) return true;
  // Azure spells 3.5 as 35.
  return /^gpt-(?!35)\d/.test(name) && version >= versionRank("5", "4");
}

function familyTraits(modelName: string): ModelTraits {
  const { name = "", version = 0 } = readName(modelName) ?? {};
  const fits = ([pattern, since]: Row): boolean => {
    const [sinceMajor, sinceMinor] = since.split(".");
    return pattern.test(name) && version >= versionRank(sinceMajor, sinceMinor);
  };
  return TABLE.find(fits)?.[2] ?? {};
}

/** The traits of a model by any usual form of its name, such as `anthropic/claude-opus-5.5` or a dated one. */
export function traitsByName(modelName: string, provider?: ProviderName): ModelTraits {
  const own = familyTraits(modelName);
  const host = HOST_LIMITS.find(([name, pattern]) => name === provider && pattern.test(modelName))?.[2];
  if (!host?.efforts) return own;
  return { ...own, ...host, efforts: host.efforts.filter((effort) => own.efforts?.includes(effort) ?? true) };
}
