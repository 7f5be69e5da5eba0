import { roundUp } from '../../core/sizes.js';
import { pooledBytes } from '../../runtime/memory/slab.js';
import type { FootprintOf } from '../approximate/structure.js';
import { gapBytes, listsFor, partitionFootprint, pieceBytes } from '../ivf/footprint.js';
import { codeStrideOf } from '../layout.js';

/** Beside its codes, a row or a pair has two floats. */
export const TERMS = 2;

/** The codes of all the rows, and then their terms. */
export const codedBytes = (rows: number, stride: number): number => rows * (codeStrideOf(stride) + 4 * TERMS);

export const ivfFlatFootprint: FootprintOf = (rows, dimension, settings) => {
  const stride = roundUp(dimension, 4);
  const partition = partitionFootprint(rows, dimension, settings);
  const coded = pooledBytes(codedBytes(rows, stride));
  const lists = listsFor(rows, settings);
  const kept = partition.kept + coded + pooledBytes(4 * lists);
  return {
    kept,
    building: Math.max(
      partition.building,
      kept + Math.max(pieceBytes(rows, stride), gapBytes(rows, lists, stride)),
    ),
    largestBuffer: Math.max(partition.largestBuffer, coded, gapBytes(rows, lists, stride)),
  };
};
