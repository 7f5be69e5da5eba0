import assert from 'node:assert/strict';
import { test } from 'node:test';
import * as constants from '../../../src/backends/cuda/api/constants.js';
import { FUNCTIONS, type FunctionName } from '../../../src/backends/cuda/api/functions.js';
import { BINDINGS } from '../../../src/backends/cuda/api/library.js';
import { findCudaInclude } from '../../support/cuda-toolkit.js';
import { refuted } from '../cuda-family/claims.js';

const { folder, skip } = findCudaInclude();

const PRELUDE = `
#include <cstdint>
#include <string_view>
#include <type_traits>
#include <cuda.h>
using namespace std;
#define TEXT(name) #name
#define SYMBOL(name) string_view(TEXT(name))
// Whether an argument that koffi makes as Ours arrives intact as the header's type.
template <class Ours, class Theirs> constexpr bool passes = sizeof(Ours) == sizeof(Theirs)
  && is_pointer_v<Ours> == is_pointer_v<Theirs>
  && (is_enum_v<Theirs> || (is_scalar_v<Theirs> && is_signed_v<Ours> == is_signed_v<Theirs>))
  && !is_floating_point_v<Theirs>;
`;

/** No function takes a struct, so the only layouts to hold are those of the arrays that the driver reads and fills. */
const LAYOUTS = [
  ...['int', 'float', 'CUresult', 'CUdevice', 'CUjit_option'].map((type) => `sizeof(${type}) == 4`),
  ...['size_t', 'CUdeviceptr', 'void *'].map((type) => `sizeof(${type}) == 8`),
];

const NAMES = Object.keys(FUNCTIONS) as FunctionName[];
const isSuperseded = (name: FunctionName): boolean => 'superseded' in FUNCTIONS[name];
const signatureClaim = (name: FunctionName): string =>
  `is_same_v<decltype(${BINDINGS[name].symbol}), CUresult(${FUNCTIONS[name].args.join(', ')})>`;

function functionClaims(name: FunctionName): string[] {
  const { args } = FUNCTIONS[name];
  const { symbol, types } = BINDINGS[name];
  return [
    `SYMBOL(${name}) ${isSuperseded(name) ? '!=' : '=='} "${symbol}"`,
    ...(isSuperseded(name) ? [] : [signatureClaim(name)]),
    ...args.map((type, n) => `passes<${types[n]}, ${type}>`),
  ];
}

const failures = (claims: readonly string[], ...flags: string[]): string =>
  refuted(['c++', '-std=c++17', '-I', folder, ...flags, '-x', 'c++'], PRELUDE, claims);

test('symbols, parameter types, layouts and constants agree with cuda.h', { skip }, () => {
  const claims = [
    ...LAYOUTS,
    ...Object.entries(constants).map(([name, value]) => `${name} == ${value}`),
    ...NAMES.flatMap(functionClaims),
  ];
  assert.equal(failures(claims), '');
});

test('the older symbols that we keep to are as the header declares them for the driver itself', {
  skip,
}, () => {
  assert.equal(failures(NAMES.filter(isSuperseded).map(signatureClaim), '-D__CUDA_API_VERSION_INTERNAL'), '');
});

test('the check catches a stale symbol, a wrong type and a narrow argument', { skip }, () => {
  const wrong = [
    'SYMBOL(cuMemAlloc) == "cuMemAlloc"',
    'is_same_v<decltype(cuMemAlloc), CUresult(CUdeviceptr *, unsigned int)>',
    'passes<unsigned int, size_t>',
  ];
  assert.equal(failures(wrong).match(/error: static.assert/g)?.length, wrong.length);
});
