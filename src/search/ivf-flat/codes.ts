import { input, output } from '../../lang/args.js';
import { kernel } from '../../lang/kernel.js';
import type { Space } from '../approximate/structure.js';
import { MAX_BYTE_CODE, maxQueryCode, quantiser } from '../kernels/quantise.js';
import { type Floats, teamRow } from '../kernels/row-helpers.js';
import { type Crew, specialise } from '../kernels/specialise.js';
import { codeStrideOf } from '../layout.js';
import { TERMS } from './footprint.js';

/*
 * A row is its centroid c plus a X, and under `l2` a query is c plus b Q, with X and Q integer codes. Their distance
 * is |b Q|^2 + |a X|^2 - 2 a b Q.X, so its error scales with the list and not with the data. Under `dot` the query
 * is b Q alone, and the distance -q.c - a b Q.X. Both are
 *
 *   pair's offset + row's offset + pair's weight * row's weight * Q.X.
 *
 * Codes lie in words, of which a buffer holds four times as many as of bytes.
 */

export interface CodeSpec extends Crew, Pick<Space, 'stride' | 'measure'> {}

const asRounded = (_: number, scaledCodes: Floats): Floats => scaledCodes;

/** Gives residuals their codes, weights and offsets. */
export const codeResiduals = specialise(({ stride, measure, threads, width }: CodeSpec) => {
  const codeStride = codeStrideOf(stride);
  const quantise = quantiser({ stride, codeStride, width, maxCode: MAX_BYTE_CODE });
  return kernel(
    {
      name: 'codeResiduals',
      threads,
      checked: false,
      args: {
        vectors: input('f32'),
        rows: 'i32',
        firstPlace: 'i32',
        codes: output('i32'),
        terms: output('f32'),
      },
      uses: { stride, rowWords: codeStride / 4, width, measure, TERMS, teamRow, quantise, asRounded },
    },
    (g, { vectors, rows, firstPlace, codes, terms }, uses) => {
      const { team, row, live } = uses.teamRow(uses.width, rows);
      const place = firstPlace + row;
      const { scale, norm } = uses.quantise(team, {
        read: (column) => g.load('f32x4', vectors, row * uses.stride + column),
        write(column, [low, high]) {
          if (live)
            g.store(codes, place * uses.rowWords + (column >> 2), low.narrow('i8x16', high).bitcast('i32x4'));
        },
        decoded: uses.asRounded,
      });
      if (!live || team.lane !== 0) return;
      terms[uses.TERMS * place] = scale;
      terms[uses.TERMS * place + 1] = uses.measure === 'dot' ? 0 : norm * norm;
    },
  );
});

/**
 * Does the same for pairs, in the sequence of `order` unless that is empty. Slots past the last pair repeat it, so
 * that a tile may read them.
 */
export const codePairs = specialise(
  ({ stride, measure, threads, width, bits }: CodeSpec & { bits: 8 | 16 }) => {
    const codeStride = codeStrideOf(stride);
    const quantise = quantiser({ stride, codeStride, width, maxCode: maxQueryCode({ bits, stride }) });
    return kernel(
      {
        name: 'codePairs',
        threads,
        checked: false,
        args: {
          queries: input('f32'),
          centroids: input('f32'),
          nProbe: 'i32',
          lists: input('i32'),
          scores: input('f32'),
          pitch: 'i32',
          order: input('i32'),
          pairCodes: output('i32'),
          pairTerms: output('f32'),
        },
        uses: {
          stride,
          codeStride,
          bits,
          width,
          isDot: measure === 'dot',
          TERMS,
          teamRow,
          quantise,
          asRounded,
        },
      },
      (g, { queries, centroids, nProbe, lists, scores, pitch, order, pairCodes, pairTerms }, uses) => {
        const { stride, bits, isDot, TERMS } = uses;
        const { team, row, slot } = uses.teamRow(uses.width, lists.length);
        const live = TERMS * slot < pairTerms.length;
        const pair = order.length > 0 ? order[row] : row;
        const [query, list] = [Math.floor(pair / nProbe), lists[pair]];
        const { scale, norm } = uses.quantise(team, {
          read(column) {
            const values = g.load('f32x4', queries, query * stride + column);
            return isDot ? values : values.sub(g.load('f32x4', centroids, list * stride + column));
          },
          write(column, [low, high]) {
            const at = Math.floor((slot * uses.codeStride + column) / (32 / bits));
            (bits === 8 ? [low.narrow('i8x16', high)] : [low, high]).forEach((packed, n) => {
              if (live) g.store(pairCodes, at + 4 * n, packed.bitcast('i32x4'));
            });
          },
          decoded: uses.asRounded,
        });
        if (!live || team.lane !== 0) return;
        pairTerms[TERMS * slot] = isDot ? -scale : -2 * scale;
        pairTerms[TERMS * slot + 1] = isDot ? scores[query * pitch + list] : norm * norm;
      },
    );
  },
);
