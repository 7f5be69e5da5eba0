import assert from 'node:assert/strict';
import { spawnSync } from 'node:child_process';
import { join } from 'node:path';
import { describe, it } from 'node:test';
import * as cuda from '../../src/backends/cuda/api/constants.js';
import { scratchFolder } from '../cli/processes.js';
import { range } from '../conformance/harness.js';
import type { Settings } from '../support/cuda-model/index.js';
import { JUNK } from '../support/cuda-model/ptx/memory.js';
import { findCudaTool } from '../support/cuda-toolkit.js';
import { Client, ptx, slot, WAYS } from './client.js';

const STORE = 'mul.wide.u32 %d3, %t, 4; add.s64 %d3, %d3, %out; st.global.u32 [%d3], %r0;';
const LOAD_MATRIX = 'ldmatrix.sync.aligned.m8n8.x1.shared.b16 {%r0}, [dynamic];';

/** Runs a body, after which each thread stores its `%r0`. */
function attempt(settings: Partial<Settings>, body: string, threads: number) {
  const client = new Client(settings);
  const out = Int32Array.from(range(threads), (n) => n + 1);
  const result = client.run(
    client.entry(client.load(ptx(`${body} ${STORE}`))),
    { threads, sharedBytes: 256 },
    out,
  );
  return { client, result, out: [...out] };
}

function describeEachWay(title: string, body: (settings: Partial<Settings>) => void): void {
  for (const [way, settings] of WAYS) describe(`${way}, ${title}`, () => body(settings));
}

describe('the model refuses to compile', () => {
  const cases: [what: string, text: string, reason: RegExp][] = [
    ['an unknown instruction', ptx('frob.b32 %r0, %t;'), /line 8.*known instruction/],
    ['an unknown modifier', ptx('add.fast.s32 %r0, %t, 1;'), /modifier '.fast'/],
    ['a type that an instruction lacks', ptx('add.b32 %r0, %t, 1;'), /types/],
    ['a register of another size', ptx('add.s64 %d0, %out, %t;'), /'%t' is .b32/],
    ['a float register for an integer', ptx('add.s32 %f0, %t, 1;'), /'%f0' is .f32/],
    ['an undeclared register', ptx('mov.u32 %r8, 0;'), /Unknown symbol '%r8'/],
    ['a missing label', ptx('bra nowhere;'), /label/],
    ['a conversion that does not say how to round', ptx('cvt.f32.s32 %f0, %t;'), /\.rn.*required/],
    ['a missing semicolon', ptx('mov.u32 %r0, 0'), /Parsing error/],
    ['an instruction that the target lacks', ptx('cp.async.wait_all;', { target: 75 }), /sm_80/],
    [
      'an instruction that the version lacks',
      ptx(LOAD_MATRIX, { target: 75, version: '6.3' }),
      /\.version 6\.5/,
    ],
    ['a target that the version lacks', ptx('', { version: '7.0' }), /does not support \.target sm_90/],
    ['a target above the device', ptx('', { target: 120, version: '8.7' }), /higher than/],
    ['over 48 KiB of static shared memory', ptx('.shared .b8 large[49153];'), /too much shared/],
  ];
  for (const [what, text, reason] of cases) {
    it(what, () => {
      const client = new Client();
      client.refuses(
        client.cu.cuModuleLoadData(slot(), client.text(text)),
        cuda.CUDA_ERROR_INVALID_PTX,
        reason,
      );
    });
  }

  const { path, skip } = findCudaTool('ptxas');
  it('only what ptxas refuses too', { skip }, () => {
    const cubin = join(scratchFolder(), 'out.cubin');
    const assembles = (text: string) =>
      spawnSync(path, ['-arch=sm_90', '-o', cubin, '--input-as-string', text]).status === 0;
    assert.ok(assembles(ptx(LOAD_MATRIX)));
    assert.deepEqual(
      cases.filter(([, text]) => assembles(text)).map(([what]) => what),
      [],
    );
  });
});

describeEachWay('a kernel faults on', (settings) => {
  const {
    CUDA_ERROR_ILLEGAL_ADDRESS: STRAY,
    CUDA_ERROR_MISALIGNED_ADDRESS: MISALIGNED,
    CUDA_ERROR_LAUNCH_FAILED: FAILED,
  } = cuda;
  const FEW = 'setp.lt.u32 %p0, %t, 5;';
  const cases: [what: string, body: string, result: number, reason: RegExp][] = [
    ['a read past an allocation', 'ld.global.u32 %r0, [%out+256];', STRAY, /out-of-bounds global.*line 8/],
    [
      'an address cut to 32 bits',
      'and.b64 %d0, %out, 0xffffffff; ld.global.u32 %r0, [%d0];',
      STRAY,
      /global/,
    ],
    ['a write past shared memory', 'st.shared.u32 [dynamic+256], %t;', STRAY, /out-of-bounds shared/],
    ['a read before shared memory', 'mov.u32 %r1, dynamic; ld.shared.u32 %r0, [%r1+-4];', STRAY, /shared/],
    ['a misaligned shared word', 'mov.u32 %r1, dynamic; ld.shared.u32 %r0, [%r1+2];', MISALIGNED, /shared/],
    [
      'a write that a register takes past shared memory',
      'mov.u32 %r1, dynamic; st.shared.u64 [%r1+256], %out;',
      STRAY,
      /shared.* at st/,
    ],
    ['a read past a local array', '.local .b32 own[2]; ld.local.u32 %r0, [own+8];', STRAY, /local/],
    ['a read past the parameters', 'ld.param.u32 %r0, [buffer+8];', STRAY, /param/],
    ['a misaligned vector', 'ld.global.nc.v4.u32 {%r0, %r1, %r2, %r3}, [%out+8];', MISALIGNED, /16 bytes/],
    ['a misaligned atomic', 'atom.global.add.u64 %d0, [%out+4], 1;', MISALIGNED, /8 bytes/],
    ['a misaligned row of a matrix', LOAD_MATRIX.replace('dynamic', 'dynamic+8'), MISALIGNED, /ldmatrix/],
    ['a register that only other lanes wrote', `${FEW} @%p0 mov.u32 %r0, 1;`, FAILED, /%r0 is read before/],
    [
      'a register whose write a jump passes',
      `${FEW} @%p0 bra on; mov.u32 %r0, 1; on:`,
      FAILED,
      /%r0 is read before/,
    ],
    [
      'a register that a loop writes too late',
      'again: add.u32 %r0, %r1, 1; mov.u32 %r1, 0; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;',
      FAILED,
      /%r1 is read before.* at add/,
    ],
    ['a lane outside its own mask', 'shfl.sync.idx.b32 %r0, %t, 0, 31, 0xffff;', FAILED, /own member mask/],
    ['masks that disagree', `${FEW} selp.b32 %r0, 0x3f, -1, %p0; bar.warp.sync %r0;`, FAILED, /deadlock/],
    [
      'a shuffle that waits for lanes at a barrier',
      `${FEW} @%p0 shfl.sync.idx.b32 %r0, %t, 0, 31, -1; bar.sync 0;`,
      FAILED,
      /deadlock.*0x0000001f of warp 0 wait at shfl/,
    ],
    ['warps at different barriers', 'shr.u32 %r0, %t, 5; bar.sync %r0;', FAILED, /deadlock/],
    [
      'a warp split over two aligned barriers',
      `${FEW} @%p0 bar.sync 0; @!%p0 bar.sync 0;`,
      FAILED,
      /deadlock/,
    ],
    [
      'a matrix instruction after some lanes have left',
      `${FEW} @%p0 ret; ${LOAD_MATRIX}`,
      FAILED,
      /deadlock/,
    ],
    ['a trap', 'trap;', FAILED, /trapped/],
  ];
  for (const [what, body, expected, reason] of cases) {
    it(what, () => {
      const { client, result } = attempt(settings, body, 64);
      client.refuses(result, expected, reason);
    });
  }
});

describeEachWay('the model gives nothing that a card does not promise:', (settings) => {
  const results = (body: string, threads = 1): number[] => {
    const { client, result, out } = attempt(settings, body, threads);
    client.succeeds(result);
    return out;
  };

  it('shifts clamp their count', () => {
    assert.deepEqual(results('shl.b32 %r0, 1, 33;'), [0]);
    assert.deepEqual(results('shr.s32 %r0, -256, 32;'), [-1]);
  });

  it('division by zero, new shared memory and a lane outside the mask give junk', () => {
    assert.deepEqual(results('div.s32 %r0, 7, %t;'), [JUNK]);
    assert.deepEqual(results('ld.shared.u32 %r0, [dynamic];'), [JUNK]);
    assert.deepEqual(results('shfl.sync.idx.b32 %r0, %t, 1, 31, 1;'), [JUNK]);
  });

  it('an asynchronous copy spoils its target at once, and fills it only at a wait that covers it', () => {
    const copy = 'st.shared.u32 [dynamic], 9; cp.async.ca.shared.global [dynamic], [%out], 4;';
    const after = (steps: string) => results(`${copy} ${steps} ld.shared.u32 %r0, [dynamic];`)[0];
    const commit = 'cp.async.commit_group;';
    assert.equal(after(`${commit} bar.sync 0;`), JUNK);
    assert.equal(after('cp.async.wait_group 0;'), JUNK);
    assert.equal(after(`${commit} cp.async.wait_group 1;`), JUNK);
    assert.equal(after(`${commit} ${commit} cp.async.wait_group 1;`), 1);
    assert.equal(after('cp.async.wait_all;'), 1);
  });

  for (const [who, distance, barrier] of [
    ['lanes of a warp', 1, 'bar.warp.sync -1;'],
    ['warps', 32, 'bar.sync 0;'],
  ] as const) {
    it(`${who} see each other's writes only across a barrier`, () => {
      const exchange = (between: string) =>
        results(
          `mov.u32 %r1, dynamic; mad.lo.u32 %r2, %t, 4, %r1; st.shared.u32 [%r2], %t; ${between}
           xor.b32 %r2, %r2, ${4 * distance}; ld.shared.u32 %r0, [%r2];`,
          64,
        );
      assert.deepEqual(
        exchange(barrier),
        range(64).map((t) => t ^ distance),
      );
      assert.ok(exchange('').includes(JUNK));
    });
  }
});
