/** The normal distribution's 97.5th percentile. */
const Z = 1.959963984540054;

export const sum = (values: number[]): number => values.reduce((total, value) => total + value, 0);
export const mean = (values: number[]): number => sum(values) / values.length;

/** The 95% Wilson score interval. Unlike the normal approximation, it holds for few samples and for rates of 0 and 1. */
export function wilsonInterval(rate: number, samples: number): [number, number] {
  const weight = (Z * Z) / samples;
  const centre = (rate + weight / 2) / (1 + weight);
  const margin = (Z / (1 + weight)) * Math.sqrt((rate * (1 - rate)) / samples + weight / (4 * samples));
  return [rate === 0 ? 0 : centre - margin, rate === 1 ? 1 : centre + margin];
}

/** The exact two-sided sign test: how likely a split this uneven is if either side is as likely to win. */
export function signTest(wins: number, losses: number): number {
  const total = wins + losses;
  let [tail, term] = [0, 0.5 ** total];
  for (let k = 0; k <= Math.min(wins, losses); k++) {
    tail += term;
    term *= (total - k) / (k + 1);
  }
  return Math.min(1, 2 * tail);
}
