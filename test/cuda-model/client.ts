import assert from 'node:assert/strict';
import { byteView, type TypedArray } from '../../src/core/dtypes.js';
import { CudaModel, type Settings } from '../support/cuda-model/index.js';

export const slot = (): BigUint64Array => new BigUint64Array(new SharedArrayBuffer(8));

/** The model's two ways to run a kernel. Short ones would otherwise never be compiled. */
export const WAYS: readonly [string, Partial<Settings>][] = [
  ['step by step', { stepsBeforeCompiling: Infinity }],
  ['compiled', { stepsBeforeCompiling: 0 }],
];

export interface Shape {
  readonly blocks?: number;
  readonly threads?: number;
  readonly sharedBytes?: number;
}

/** A module whose one entry, `main`, has the 64-bit address of a buffer in `%out` and its thread's index in `%t`. */
export function ptx(body: string, { version = '7.8', target = 90, directive = '' } = {}): string {
  return `.version ${version}
    .target sm_${target}
    .address_size 64
    .extern .shared .align 16 .b8 dynamic[];
    .visible .entry main(.param .u64 buffer) ${directive} {
      .reg .pred %p<4>; .reg .b16 %h<4>; .reg .b32 %t, %r<8>; .reg .f32 %f<4>; .reg .b64 %out, %d<4>;
      ld.param.u64 %out, [buffer]; mov.u32 %t, %tid.x;
      ${body}
    }`;
}

/** A model with a context current and a stream, used through the driver's calls alone. */
export class Client {
  readonly model: CudaModel;
  readonly cu: CudaModel['cu'];
  readonly context: bigint;
  readonly stream: bigint;

  constructor(settings: Partial<Settings> = {}) {
    this.model = new CudaModel(settings);
    this.cu = this.model.cu;
    this.succeeds(this.cu.cuInit(0));
    this.context = this.create((handle) => this.cu.cuDevicePrimaryCtxRetain(handle, 0));
    this.succeeds(this.cu.cuCtxPushCurrent(this.context));
    this.stream = this.newStream();
  }

  succeeds(result: number): void {
    assert.equal(result, 0, this.model.log.at(-1));
  }

  refuses(result: number, expected: number, reason: RegExp): void {
    assert.equal(result, expected, this.model.log.at(-1));
    assert.match(this.model.log.at(-1) ?? '', reason);
  }

  create(call: (handle: BigUint64Array) => number): bigint {
    const handle = slot();
    this.succeeds(call(handle));
    return handle[0];
  }

  newStream(): bigint {
    return this.create((handle) => this.cu.cuStreamCreateWithPriority(handle, 1, 0));
  }

  allocate(bytes: number): bigint {
    return this.create((address) => this.cu.cuMemAlloc(address, bytes));
  }

  /** The address of some text with a closing NUL. It is good until the event loop next turns. */
  text(text: string): bigint {
    return this.model.addressOf(new TextEncoder().encode(`${text}\0`));
  }

  load(text: string): bigint {
    return this.create((module) => this.cu.cuModuleLoadData(module, this.text(text)));
  }

  entry(module: bigint, name = 'main'): bigint {
    return this.create((entry) => this.cu.cuModuleGetFunction(entry, module, name));
  }

  launch(
    entry: bigint,
    { blocks = 1, threads = 1, sharedBytes = 0 }: Shape,
    addresses: readonly bigint[],
  ): number {
    const values = BigUint64Array.from(addresses, (address) =>
      this.model.addressOf(byteView(BigUint64Array.of(address))),
    );
    return this.cu.cuLaunchKernel(entry, blocks, 1, 1, threads, 1, 1, sharedBytes, this.stream, values, null);
  }

  read(address: bigint, into: TypedArray): number {
    return this.cu.cuMemcpyDtoHAsync(
      this.model.addressOf(byteView(into)),
      address,
      into.byteLength,
      this.stream,
    );
  }

  /** Runs a kernel on copies of the arrays, copies them back, and gives the CUresult of waiting for it. */
  run(entry: bigint, shape: Shape, ...arrays: TypedArray[]): number {
    const addresses = arrays.map((array) => {
      const [address, from] = [this.allocate(array.byteLength), this.model.addressOf(byteView(array))];
      this.succeeds(this.cu.cuMemcpyHtoDAsync(address, from, array.byteLength, this.stream));
      return address;
    });
    this.succeeds(this.launch(entry, shape, addresses));
    for (const [n, array] of arrays.entries()) this.read(addresses[n], array);
    return this.cu.cuStreamSynchronize(this.stream);
  }
}
