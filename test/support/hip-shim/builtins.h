// What the HIP emitter's code takes from clang's AMDGPU target, for a host compiler. WAVEFRONT is 32 or 64.
// It includes no header, which keeps compiling quick.

extern "C" {
extern unsigned shim_thread, shim_group[3];
void shim_barrier();
// Waits for the thread's wavefront, and gives the word of each lane. Lanes with no thread hold 0.
const unsigned *shim_exchange(unsigned word);
}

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
  return shim_exchange(word)[(unsigned)address / 4 % WAVEFRONT];
}

static inline unsigned long long shim_ballot(bool vote) {
  const unsigned *votes = shim_exchange(vote);
  unsigned long long bits = 0;
  for (int lane = 0; lane < WAVEFRONT; lane++) bits |= (unsigned long long)votes[lane] << lane;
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
