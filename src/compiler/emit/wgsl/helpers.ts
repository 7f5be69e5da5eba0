import { argumentWord } from './bindings.js';

/**
 * WGSL lets a driver fuse and reorder float operations and assume that there is no NaN or infinity, and
 * Dawn's Node binding cannot switch that off. `opaque` hides a value's origin, and tests for NaN look at bits.
 */
const declarations = (zero: string) =>
  ({
    fromBits: `fn fromBits(bits: u32) -> f32 { return bitcast<f32>(bits ^ ${zero}); }`,
    opaque: `fn opaque(x: f32) -> f32 { return bitcast<f32>(bitcast<u32>(x) ^ ${zero}); }`,
    isNumber: 'fn isNumber(x: f32) -> bool { return (bitcast<u32>(x) & 0x7fffffffu) <= 0x7f800000u; }',
    halfToFloat: 'fn halfToFloat(bits: u32) -> f32 { return f32(bitcast<vec2<f16>>(bits).x); }',
    // WGSL leaves the conversion open from 65,520 up, which rounds to infinity.
    floatToHalf: `fn floatToHalf(x: f32) -> i32 {
  let bits = bitcast<u32>(x);
  let magnitude = bits & 0x7fffffffu;
  let rounded = bitcast<u32>(vec2<f16>(f16(bitcast<f32>(magnitude)), 0h));
  let half = select(0x7c00u, rounded, magnitude < 0x477ff000u) | ((bits >> 16u) & 0x8000u);
  return i32(select(0x7e00u, half, magnitude <= 0x7f800000u));
}`,
    agreed: `var<workgroup> agreement: u32;
fn agreed(thread: i32, condition: bool) -> bool {
  if (thread == 0i) { agreement = u32(condition); }
  return workgroupUniformLoad(&agreement) != 0u;
}`,
  }) as const;

type Helper = keyof ReturnType<typeof declarations>;

/** The small functions that a shader calls. */
export class Helpers {
  private readonly used = new Set<Helper>();

  call(helper: Helper, ...args: string[]): string {
    this.used.add(helper);
    return `${helper}(${args.join(', ')})`;
  }

  has(helper: Helper): boolean {
    return this.used.has(helper);
  }

  /** `zeroWord` is the word of the launch's arguments that is always 0. */
  declare(zeroWord: number): string[] {
    const all = declarations(argumentWord(zeroWord));
    return [...this.used].map((helper) => all[helper]);
  }
}
