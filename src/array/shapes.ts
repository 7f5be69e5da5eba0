import { invalidArgument, LanewiseError } from '../core/errors.js';
import { show } from '../core/options.js';
import { formatCount, MAX_LENGTH } from '../core/sizes.js';
import { axesOf, type Shape, sizeOf } from './layout.js';

export const MAX_AXES = 32;

export const formatShape = (shape: Shape): string => `[${shape.join(', ')}]`;

export function requireIndexable(caller: string, shape: Shape): Shape {
  if (shape.length > MAX_AXES)
    throw invalidArgument(`${caller}: an array has at most ${MAX_AXES} axes, not ${shape.length}.`);
  // An empty array's other axes still become strides.
  if (sizeOf(shape.map((extent) => extent || 1)) <= MAX_LENGTH) return shape;
  throw new LanewiseError(
    'OUT_OF_MEMORY',
    `${caller}: the shape ${formatShape(shape)} is beyond the ${formatCount(MAX_LENGTH)} elements that an array can index. Work on it in parts.`,
  );
}

/** A user's shape, as a copy. A number stands for one axis. */
export function checkedShape(caller: string, given: unknown): Shape {
  const shape: unknown[] = Array.isArray(given) ? [...given] : [given];
  if (!shape.every((extent) => Number.isInteger(extent) && (extent as number) >= 0))
    throw invalidArgument(`${caller}: a shape is a list of whole numbers from 0 up, not ${show(given)}.`);
  return requireIndexable(caller, (shape as number[]).map(Math.abs));
}

/** NumPy's rule: shapes line up at their last axes, where each extent is the common one or 1. */
export function commonShape(shapes: readonly Shape[]): Shape | undefined {
  const common: number[] = [];
  for (const shape of shapes) {
    while (common.length < shape.length) common.unshift(1);
    for (const [n, extent] of shape.entries()) {
      const axis = common.length - shape.length + n;
      if (common[axis] === 1) common[axis] = extent;
      else if (extent !== 1 && extent !== common[axis]) return undefined;
    }
  }
  return common;
}

export function broadcastShapes(caller: string, shapes: readonly Shape[]): Shape {
  const common = commonShape(shapes);
  if (common) return requireIndexable(caller, common);
  throw invalidArgument(
    `${caller}: the shapes ${shapes.map(formatShape).join(' and ')} do not broadcast. Counted from the last axis, extents must be equal or 1.`,
  );
}

/** A negative axis counts from the last. */
export function checkedAxis(caller: string, axis: unknown, shape: Shape): number {
  const rank = shape.length;
  if (Number.isInteger(axis) && (axis as number) >= -rank && (axis as number) < rank)
    return ((axis as number) + rank) % rank;
  throw invalidArgument(`${caller}: an array of shape ${formatShape(shape)} has no axis ${show(axis)}.`);
}

/** All of them if none is given. */
export function checkedAxes(caller: string, given: unknown, shape: Shape): number[] {
  if (given === undefined) return axesOf(shape);
  const axes = (Array.isArray(given) ? [...given] : [given]).map((axis) => checkedAxis(caller, axis, shape));
  if (new Set(axes).size < axes.length)
    throw invalidArgument(`${caller}: ${show(given)} names an axis of ${formatShape(shape)} twice.`);
  return axes;
}
