/** Why a YAML text is refused, and where in it. The sentence never repeats a value, which could be a secret. */
export class YamlMistake extends Error {
  readonly offset: number;

  constructor(offset: number, sentence: string) {
    super(sentence);
    this.offset = offset;
  }
}

export const QUOTING_ADVICE = `put the whole text in single quotes, or on the lines under a "|"`;
