// What the HIP emitter's code takes from clang's AMDGPU target, for a host compiler. WAVEFRONT is 32 or 64.
// It includes no system header, which keeps compiling quick.
#include "shim.h"

#define __builtin_amdgcn_workitem_id_x() shim_thread
#define __builtin_amdgcn_workgroup_id_x() shim_group[0]
#define __builtin_amdgcn_workgroup_id_y() shim_group[1]
#define __builtin_amdgcn_workgroup_id_z() shim_group[2]
#define __builtin_amdgcn_s_barrier shim_barrier
// Threads take turns, so their accesses are already in order, and indivisible.
#define __builtin_amdgcn_fence(order, scope)
// The code's only assembly is empty, and names a GPU's register.
#define asm(...)

static inline int __builtin_amdgcn_ds_bpermute(int address, int word) {
  return shim_exchange({{word}})[(unsigned)address / 4 % WAVEFRONT].words[0];
}

static inline unsigned long long shim_ballot(bool vote) {
  const Message *votes = shim_exchange({{vote}});
  unsigned long long bits = 0;
  for (int lane = 0; lane < WAVEFRONT; lane++) bits |= (unsigned long long)votes[lane].words[0] << lane;
  return bits;
}

static inline int shim_dot(bool a_signed, unsigned a, bool b_signed, unsigned b, unsigned sum, bool saturate) {
  if (saturate) __builtin_trap();
  for (int n = 0; n < 4; n++, a >>= 8, b >>= 8)
    sum += (a_signed ? (signed char)a : (unsigned char)a) * (b_signed ? (signed char)b : (unsigned char)b);
  return sum;
}

// Each width offers only what its GPUs do: 64 lanes stand for CDNA, and 32 for RDNA 3.
#undef __has_builtin
#define __has_builtin(name) SHIM_HAS##name
#define __builtin_amdgcn_udot4(a, b, sum, saturate) shim_dot(false, a, false, b, sum, saturate)
#if WAVEFRONT == 64
#define __builtin_amdgcn_ballot_w64 shim_ballot
#define __builtin_amdgcn_sdot4(a, b, sum, saturate) shim_dot(true, a, true, b, sum, saturate)
#else
#define SHIM_HAS__builtin_amdgcn_sudot4 1
#define __builtin_amdgcn_ballot_w32 (unsigned)shim_ballot
#define __builtin_amdgcn_sudot4 shim_dot
#endif

// The layouts are those of AMD's Matrix Instruction Calculator, and for RDNA 4 of AMD's WMMA sample.
// A[i][k] is byte k % BYTES of lane i + 16 * (k / BYTES), and B[k][j] likewise. `row` gives the i of a lane's sum.
template <int K, class Operand, class Sums, class Row> static inline Sums shim_matrix(Operand a, Operand b, Sums sums, Row row) {
  constexpr int BYTES = sizeof(Operand);
  Message own = {};
  __builtin_memcpy(own.words, &a, BYTES);
  __builtin_memcpy(own.words + 4, &b, BYTES);
  const Message *lanes = shim_exchange(own);
  const int lane = shim_thread % WAVEFRONT;
  // RDNA 3 wants a copy of the operands in each half of the wavefront.
  if (BYTES == K && __builtin_memcmp(&lanes[lane], &lanes[lane ^ 16], sizeof own) != 0) __builtin_trap();
  for (int n = 0; n < (int)sizeof sums / 4; n++)
    for (int k = 0; k < K; k += 4) {
      const int left = lanes[row(lane, n) + 16 * (k / BYTES)].words[k % BYTES / 4];
      const int right = lanes[lane % 16 + 16 * (k / BYTES)].words[4 + k % BYTES / 4];
      sums[n] = shim_dot(true, left, true, right, sums[n], false);
    }
  return sums;
}

#define SHIM_MATRIX(depth, a, b, sums, row) shim_matrix<depth>(a, b, sums, [](int lane, int n) { return row; })
#define __builtin_amdgcn_mfma_i32_16x16x16i8(a, b, sums, ...) SHIM_MATRIX(16, (int)a, (int)b, sums, 4 * (lane / 16) + n)
#define __builtin_amdgcn_mfma_i32_16x16x32_i8(a, b, sums, ...) SHIM_MATRIX(32, (long long)a, (long long)b, sums, 4 * (lane / 16) + n)
#define SHIM_WMMA(row, a_signed, a, b_signed, b, sums, saturate) \
  (a_signed && b_signed && !saturate ? (void)0 : __builtin_trap(), SHIM_MATRIX(16, a, b, sums, row))
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32(...) SHIM_WMMA(2 * n + lane / 16, __VA_ARGS__)
#define __builtin_amdgcn_wmma_i32_16x16x16_iu8_w32_gfx12(...) SHIM_WMMA(8 * (lane / 16) + n, __VA_ARGS__)

#define SHIM_UPDATE(pointer, operand, updated) \
  ({                                           \
    auto place = pointer;                      \
    const auto old = *place;                   \
    const decltype(old) value = operand;       \
    *place = updated;                          \
    old;                                       \
  })

// Atomic sums of signed integers wrap around.
template <class T> static inline T shim_sum(T a, T b) { return a + b; }
static inline int shim_sum(int a, int b) { return (unsigned)a + b; }
static inline long long shim_sum(long long a, long long b) { return (unsigned long long)a + b; }

#define __hip_atomic_load(pointer, ...) *(pointer)
#define __hip_atomic_exchange(pointer, operand, ...) SHIM_UPDATE(pointer, operand, value)
#define __hip_atomic_fetch_add(pointer, operand, ...) SHIM_UPDATE(pointer, operand, shim_sum(old, value))
#define __hip_atomic_fetch_min(pointer, operand, ...) SHIM_UPDATE(pointer, operand, value < old ? value : old)
#define __hip_atomic_fetch_max(pointer, operand, ...) SHIM_UPDATE(pointer, operand, value > old ? value : old)
#define __hip_atomic_fetch_and(pointer, operand, ...) SHIM_UPDATE(pointer, operand, old & value)
#define __hip_atomic_fetch_or(pointer, operand, ...) SHIM_UPDATE(pointer, operand, old | value)
#define __hip_atomic_fetch_xor(pointer, operand, ...) SHIM_UPDATE(pointer, operand, old ^ value)
#define __hip_atomic_compare_exchange_strong(pointer, expected, operand, success, failure, scope) \
  __atomic_compare_exchange_n(pointer, expected, operand, false, success, failure)
