import assert from 'node:assert/strict';
import { createHash } from 'node:crypto';
import { it } from 'node:test';
import { inout, output } from '../../src/lang/args.js';
import { fn } from '../../src/lang/fn.js';
import { type Kernel, kernel, kernelDefinition } from '../../src/lang/kernel.js';

/** No build tool changes the text of a function that is made like this. */
const from = (source: string) => new Function(`return ${source}`)();
const BODY = '(g, { y }, { a }) => {\n y[0] = a;\n}';
const declare = (options: object = {}, body = BODY): Kernel =>
  kernel({ name: 'k', args: { y: output('f32') }, uses: { a: 1 }, ...options }, from(body));
const using = (a: unknown) => declare({ uses: { a } });
const helper = (uses: Record<string, unknown>, source = '(g, { b }) => () => b') =>
  fn({ uses }, from(source));

it('the id is the name unless it is given, and is no part of the checksum', () => {
  const named = declare({ id: 'app/k@2' });
  assert.deepEqual([declare().id, named.id, named.name], ['k', 'app/k@2', 'k']);
  assert.equal(named.sha256, declare().sha256);
  assert.throws(() => declare({ id: '' }), { code: 'INVALID_ARGUMENT', message: /id must not be empty/ });
});

it('the encoding stays as it is, since users keep checksums in allow-lists', () => {
  const tokens = [
    'lanewise kernel 1|object 6|"name"|"k"|"args"|object 1|"y"|object 2|"dtype"|"f32"|"access"|"output"',
    '"threads"|array 3|"0"|64|"1"|1|"2"|1|"checked"|true|"cancellable"|undefined',
    `"code"|object 2|"body"|function ${JSON.stringify(BODY)}|"uses"|object 1|"a"|1|`,
  ];
  const expected = createHash('sha256').update(tokens.join('|').replaceAll('|', '\n')).digest('hex');
  assert.equal(declare().sha256, expected);
  assert.equal(declare({}, BODY.replaceAll('\n', '\r\n')).sha256, expected);
});

it('all that decides what a kernel does changes its checksum, and nothing else does', () => {
  const variants = () => {
    const loop: Record<string, unknown> = {};
    loop.next = loop;
    const row = [1];
    return [
      declare(),
      declare({}, BODY.replace('= a', '= -a')),
      declare({ name: 'other' }),
      declare({ threads: 32 }),
      declare({ threads: [1, 64] }),
      declare({ checked: false }),
      declare({ cancellable: false }),
      declare({ args: { y: inout('f32') } }),
      declare({ args: { y: output('i32') } }),
      declare({ args: { y: output('f32'), n: 'i32' } }),
      declare({ args: { n: 'i32', y: output('f32') } }),
      ...[2, 0, -0, 1n, '1', '1n', true, 'true', null, undefined, Number.NaN, '\ud800', '\ud801'].map(using),
      ...[[], {}, [1], { 0: 1 }, [[1], 2], [[1, 2]], ['a\n"1"'], loop, new Map()].map(using),
      ...[[row, row], [[1], [1]], Float32Array.of(0.1), Float64Array.of(0.1), { x: { y: [3] } }].map(using),
      using(from('(g, { b }) => () => b')),
      using(helper({ b: 1 })),
      using(helper({ b: 1 }, '(g, { b }) => () => -b')),
      using(helper({ b: helper({ b: Int32Array.of(1, 2) }) })),
      using(helper({ b: helper({ b: Int32Array.of(1, 3) }) })),
    ].map(({ sha256 }) => sha256);
  };
  const checksums = variants();
  assert.equal(new Set(checksums).size, checksums.length);
  assert.deepEqual(variants(), checksums);
});

it('nothing that a kernel shows can be changed', () => {
  const declared = using({ table: [1] });
  const definition = kernelDefinition(declared);
  const a = definition?.uses.a as { table: number[] };
  const parts = [declared, Object.getPrototypeOf(declared), declared.args, declared.args.y, declared.threads];
  for (const part of [...parts, definition, definition?.uses, a, a.table]) assert.ok(Object.isFrozen(part));
});
