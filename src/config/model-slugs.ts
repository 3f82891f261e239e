const IRREGULAR = new Map([
  ["claude sonnet 4.6 (thinking)", "claude-sonnet-4-6"],
  ["claude opus 4.6 (thinking)", "claude-opus-4-6-thinking"],
]);

/** The slug of a name as Antigravity displays it, such as `Gemini 3.1 Pro (High)`. Any other name stays as it is. */
export function displayNameToModelSlug(name: string): string {
  const shown = name.trim().toLowerCase().replace(/\s+/g, " ");
  const [, family, tier] = /^((?:gemini|gpt-oss) [\w. -]+) \((low|medium|high)\)$/.exec(shown) ?? [];
  return IRREGULAR.get(shown) ?? (family ? `${family} ${tier}`.replaceAll(" ", "-") : name);
}
