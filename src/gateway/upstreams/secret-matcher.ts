export const REDACTED = "[redacted]";
/** Anything shorter is a placeholder such as `none`, which a model may well write by itself. */
export const MIN_SECRET_LENGTH = 12;

/** The end of a text, perhaps inside an escape. */
const CUT = String.raw`(?:\\{1,8}(?:u[\da-fA-F]{0,3})?|%[\da-fA-F]{0,3})?$`;

/** One ASCII character as it is, or as JSON, a URL or HTML spells it, also several times over. */
function spellings(char: string): string {
  const code = char.charCodeAt(0);
  const hex = code.toString(16).padStart(2, "0");
  const anyCase = hex.replace(/[a-f]/g, (digit) => `[${digit}${digit.toUpperCase()}]`);
  const escapes = /["/\\]/.test(char) ? String.raw`\\{0,7}` : "";
  return String.raw`\\{1,8}u00${anyCase}|%(?:25)?${anyCase}|&#(?:x${anyCase}|${code});|${escapes}\x${hex}`;
}

/** Finds a model's credentials in text. */
export class SecretMatcher {
  readonly #whole: RegExp;
  readonly #prefix: RegExp;
  /** A character with which some spelling begins. Most pieces of a stream have none. */
  readonly #firstChar: RegExp;
  readonly #longestSpelling: number;

  /** `values` must not be empty. */
  constructor(values: string[]) {
    const spelt = values.toSorted((a, b) => b.length - a.length).map((value) => [...value].map(spellings));
    const whole = spelt.map((chars) => chars.map((char) => `(?:${char})`).join(""));
    const begun = spelt.map((chars) => chars.map((char) => `(?:${char}|${CUT})`).join(""));
    this.#whole = new RegExp(whole.join("|"), "g");
    this.#prefix = new RegExp(`(?:${begun.join("|")})$`);
    this.#firstChar = new RegExp([String.raw`[\\%&]`, ...spelt.map(([first]) => first)].join("|"));
    this.#longestSpelling = 16 * (spelt[0]?.length ?? 0);
  }

  redact(text: string): string {
    return text.replace(this.#whole, REDACTED);
  }

  /** Where the first secret starts, or -1. */
  indexIn(text: string): number {
    return text.search(this.#whole);
  }

  /** The end of a text, as far as it could be the start of a secret. */
  partialSecretAtEnd(text: string): string {
    if (!this.#firstChar.test(text)) return "";
    return this.#prefix.exec(text.slice(-this.#longestSpelling))?.[0] ?? "";
  }
}

/** Takes a key out of an error's text, as it is and as JSON or a URL would spell it. */
export function redactKeyInError(text: string, key: string | undefined): string {
  return key ? new SecretMatcher([key]).redact(text) : text;
}

/** The same for a model's reply. A short placeholder key is left alone, since it may be an ordinary word. */
export function redactKeyInReply(text: string, key: string | undefined): string {
  return key && key.length >= MIN_SECRET_LENGTH ? text.replaceAll(key, REDACTED) : text;
}
