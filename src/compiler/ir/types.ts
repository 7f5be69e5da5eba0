/** What a register holds. Narrower types exist only in memory and as vector lanes. */
export type ScalarType = 'bool' | 'i32' | 'u32' | 'i64' | 'u64' | 'f32' | 'f64';

/** An element in memory or a lane in a vector. f16 and bf16 are kept as u16, and bool as u8. */
export type ElementType = 'i8' | 'u8' | 'i16' | 'u16' | Exclude<ScalarType, 'bool'>;

const VECTOR_ELEMENTS = {
  i8x16: 'i8',
  u8x16: 'u8',
  i16x8: 'i16',
  u16x8: 'u16',
  i32x4: 'i32',
  u32x4: 'u32',
  i64x2: 'i64',
  u64x2: 'u64',
  f32x4: 'f32',
  f64x2: 'f64',
} as const satisfies Record<string, ElementType>;

/** Every vector is exactly 128 bits, with lane 0 in the lowest. */
export type VectorType = keyof typeof VECTOR_ELEMENTS;
export type Type = ScalarType | VectorType;

export const VECTOR_TYPES = Object.keys(VECTOR_ELEMENTS) as VectorType[];
export const VECTOR_BYTES = 16;

const BITS = {
  bool: 1,
  i8: 8,
  u8: 8,
  i16: 16,
  u16: 16,
  i32: 32,
  u32: 32,
  i64: 64,
  u64: 64,
  f32: 32,
  f64: 64,
};

export function isVector(type: string): type is VectorType {
  return Object.hasOwn(VECTOR_ELEMENTS, type);
}

export function elementOf(type: VectorType): ElementType {
  return VECTOR_ELEMENTS[type];
}

export function vectorOf(element: ElementType): VectorType {
  return `${element}x${128 / BITS[element]}` as VectorType;
}

/** The width of a scalar, of an element, or of one lane of a vector. */
export function bitsOf(type: Type | ElementType): number {
  return BITS[isVector(type) ? elementOf(type) : type];
}

export function lanesOf(type: Type): number {
  return isVector(type) ? 128 / bitsOf(type) : 1;
}

export function isFloat(type: Type | ElementType): boolean {
  return type[0] === 'f';
}

export function isSigned(type: Type | ElementType): boolean {
  return type[0] === 'i';
}

export function isInteger(type: Type | ElementType): boolean {
  return type[0] === 'i' || type[0] === 'u';
}

export function isLong(type: Type | ElementType): boolean {
  return type === 'i64' || type === 'u64';
}

export function isNarrow(element: ElementType): boolean {
  return BITS[element] < 32;
}

/** The register that an element is read into: narrow integers, signed or not, extend to i32. */
export function registerOf(element: ElementType): ScalarType {
  return isNarrow(element) ? 'i32' : (element as ScalarType);
}

/** The type of a comparison: bool, or a vector whose lanes are -1 for true and 0 for false. */
export function maskOf(type: Type): Type {
  return isVector(type) ? vectorOf(`i${bitsOf(type)}` as ElementType) : 'bool';
}

/** The vector of integers with the same sign and `factor` times the lane width. */
export function resizeLanes(type: VectorType, factor: 0.5 | 2): VectorType {
  return vectorOf(`${type[0]}${bitsOf(type) * factor}` as ElementType);
}
