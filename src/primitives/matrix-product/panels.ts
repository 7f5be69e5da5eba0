import type { DType } from '../../core/dtypes.js';
import { ceilDiv, roundUp } from '../../core/sizes.js';
import { input, output } from '../../lang/args.js';
import { kernel } from '../../lang/kernel.js';
import type { PooledBuffer } from '../../runtime/buffer.js';
import { groupThreads } from '../collectives.js';
import type { Recording } from '../recording.js';
import { specialise } from '../specialise.js';

/** Matrices anywhere in a buffer. The products run along their columns, so the right factor comes transposed. */
export interface Matrices {
  readonly buffer: PooledBuffer;
  readonly offset: number;
  readonly shape: readonly [matrices: number, rows: number, columns: number];
  readonly strides: readonly [matrix: number, row: number, column: number];
}

/** A panel is `side` rows. It is stored as slabs of `depth` columns, each row-major, and padded with zeros. */
export interface PanelShape {
  readonly dtype: DType;
  readonly side: number;
  readonly depth: number;
}

const GROUP_ELEMENTS = 2048;

const pack = specialise(
  ({ from, dtype, side, depth, threads }: PanelShape & { from: DType; threads: number }) =>
    kernel(
      {
        name: 'packPanels',
        threads,
        checked: false,
        args: {
          source: input(from as 'f32'),
          panels: output(dtype as 'f32'),
          offset: 'i32',
          rows: 'i32',
          columns: 'i32',
          matrixStride: 'i32',
          rowStride: 'i32',
          columnStride: 'i32',
          panelLength: 'i32',
        },
        uses: { dtype: dtype as 'f32', side, depth, GROUP_ELEMENTS },
      },
      (g, args, { dtype, side, depth, GROUP_ELEMENTS }) => {
        const { source, panels, rows, columns, rowStride, columnStride, panelLength } = args;
        const from = args.offset + g.group.z * args.matrixStride;
        const to = (g.group.z * g.groupCount.y + g.group.y) * panelLength;
        const first = g.group.x * GROUP_ELEMENTS;
        for (let n = g.thread.x; n < Math.min(GROUP_ELEMENTS, panelLength - first); n += g.groupSize.x) {
          const at = first + n;
          const line = Math.trunc(g.u32(at) / depth);
          const row = g.group.y * side + g.i32(line % side);
          const column = g.i32(Math.trunc(line / side)) * depth + (at & (depth - 1));
          const isInside = row < rows && column < columns;
          panels[to + at] = isInside ? g[dtype](source[from + row * rowStride + column * columnStride]) : 0;
        }
      },
    ),
);

/** The elements that the panels of some matrices take. */
export const packedLength = (
  [count, rows, columns]: Matrices['shape'],
  { side, depth }: PanelShape,
): number => count * roundUp(rows, side) * roundUp(columns, depth);

/** Copies matrices into the order in which a product reads them, so that it needs no strides and no edge cases. */
export function packPanels(
  { capabilities, commands, scratch }: Recording,
  matrices: Matrices,
  shape: PanelShape,
): PooledBuffer {
  const { buffer, offset } = matrices;
  const [count, rows, columns] = matrices.shape;
  const [matrixStride, rowStride, columnStride] = matrices.strides;
  const panelLength = shape.side * roundUp(columns, shape.depth);
  const grid = [ceilDiv(panelLength, GROUP_ELEMENTS), ceilDiv(rows, shape.side), count];
  const panels = scratch.allocate(shape.dtype as 'f32', packedLength(matrices.shape, shape));
  const source = buffer as PooledBuffer<'f32'>;
  commands.launch(
    pack({ ...shape, from: buffer.dtype, threads: groupThreads(capabilities) }),
    { source, panels, offset, rows, columns, matrixStride, rowStride, columnStride, panelLength },
    grid,
  );
  return panels;
}
