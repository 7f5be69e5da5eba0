/** Numbers from 0 up to, but not including, 1. */
export type Random = () => number;

/** The same numbers for the same seed: a counter, scrambled by multiplying and shifting. */
export function seededRandom(seed: number): Random {
  const scramble = (word: number): number => {
    let mixed = word;
    for (const factor of [0x7feb352d, 0x846ca68b]) mixed = Math.imul(mixed ^ (mixed >>> 16), factor);
    return (mixed ^ (mixed >>> 16)) >>> 0;
  };
  let counter = scramble(seed);
  return () => scramble(++counter) / 2 ** 32;
}

/** `count` distinct numbers below `total`, in rising order: one from each of `count` equal stretches. */
export function pickSpread(total: number, count: number, random: Random): Int32Array {
  const start = (n: number): number => Math.floor((n * total) / count);
  return new Int32Array(count).map((_, n) => start(n) + Math.floor(random() * (start(n + 1) - start(n))));
}
