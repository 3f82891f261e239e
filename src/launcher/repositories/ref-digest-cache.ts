/**
 * The state of each repository's tags and branches when it was last resolved. Every task begins with that step, so a
 * cached copy is known to be current without another step. It is kept in memory only.
 */
export class RefDigestCache {
  readonly #seen = new Map<string, { digest: string; reading: number }>();
  #readings = 0;

  /** Call it before the refs are read. A slow reading then cannot replace one that began after it. */
  begin(user: string): (commonDir: string, digest: string) => void {
    const reading = ++this.#readings;
    return (commonDir, digest): void => {
      const key = `${user}:${commonDir}`;
      if (reading > (this.#seen.get(key)?.reading ?? 0)) this.#seen.set(key, { digest, reading });
    };
  }

  latest(user: string, commonDir: string): string | undefined {
    return this.#seen.get(`${user}:${commonDir}`)?.digest;
  }
}
