/**
 * Controls (but tab and newline), direction marks and line separators: each can make a terminal show something
 * misleading.
 */
const DECEPTIVE = /(?![\t\n])[\p{Cc}\p{Bidi_Control}\p{Zl}\p{Zp}]/gu;

/** Shows what a terminal would act on as `\uXXXX`. Inside a JSON string that keeps the value. */
export function escapeControls(text: string): string {
  return text.replace(DECEPTIVE, (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`);
}
