// Part of coterie/kernel.h: loads that sum over all ranks, and stores that
// reach them all. With NVLS (NVLink SHARP, the hardware multicast of NVSwitch)
// each access is one instruction, and the hardware chooses the order of the
// sum. Without NVLS, each access loops over the ranks in order.
#ifndef COTERIE_KERNEL_MULTIMEM_H_
#define COTERIE_KERNEL_MULTIMEM_H_

#include "coterie/kernel/platform.h"
#include "coterie/kernel_abi.h"

#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 900
#define COTERIE_KERNEL_HAS_MULTIMEM_INSTRUCTIONS
#endif

namespace coterie::kernel {

// How the 16-bit floats are stored. They are summed as f32.
struct F16 {
  unsigned short bits;
};
struct BF16 {
  unsigned short bits;
};

// What one multimem access moves. T is float, double, int, unsigned, F16 or
// BF16.
template <typename T>
struct alignas(16) Vector {
  static constexpr int kSize = 16 / sizeof(T);
  T at[kSize];
};

// The addresses of a multimem. A Coterie_KernelWindow converts to it.
struct Multimem {
  COTERIE_KERNEL_INLINE Multimem(void* address, void* const* peer_addresses,
                                 int num_ranks)
      : address(address),
        peer_addresses(peer_addresses),
        num_ranks(num_ranks) {}
  // NOLINTNEXTLINE(google-explicit-constructor)
  COTERIE_KERNEL_INLINE Multimem(const Coterie_KernelWindow& window)
      : Multimem(window.multimem_address, window.peer_addresses,
                 window.num_ranks) {}

  void* address;  // Null without hardware multicast.
  void* const* peer_addresses;
  int num_ranks;
};

namespace internal {

// Converts T to and from the type in which it is summed.
template <typename T>
struct Sum {
  COTERIE_KERNEL_INLINE static T Widen(T value) { return value; }
  COTERIE_KERNEL_INLINE static T Narrow(T total) { return total; }
};

template <>
struct Sum<int> {  // Unsigned, so that it wraps.
  COTERIE_KERNEL_INLINE static unsigned Widen(int value) { return value; }
  COTERIE_KERNEL_INLINE static int Narrow(unsigned total) {
    return static_cast<int>(total);
  }
};

template <>
struct Sum<BF16> {
  COTERIE_KERNEL_INLINE static float Widen(BF16 value) {
    return BitCast<float>(static_cast<unsigned>(value.bits) << 16);
  }
  COTERIE_KERNEL_INLINE static BF16 Narrow(float total) {
    const auto bits = BitCast<unsigned>(total);
    const bool is_nan = (bits & 0x7fffffff) > 0x7f800000;
    return {static_cast<unsigned short>(
        is_nan ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16)};
  }
};

template <>
struct Sum<F16> {
#ifdef __CUDACC__
  COTERIE_KERNEL_INLINE static float Widen(F16 value) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(value.bits));
    return wide;
  }
  COTERIE_KERNEL_INLINE static F16 Narrow(float total) {
    F16 narrow;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(narrow.bits) : "f"(total));
    return narrow;
  }
#elif defined(__FLT16_MAX__)
#ifdef __aarch64__
  using Half = __fp16;
#else
  using Half = _Float16;
#endif
  static float Widen(F16 value) {
    Half half;
    memcpy(&half, &value, sizeof half);
    return half;
  }
  static F16 Narrow(float total) {
    return BitCast<F16>(static_cast<Half>(total));
  }
#endif
};

#ifdef COTERIE_KERNEL_HAS_MULTIMEM_INSTRUCTIONS
#define COTERIE_KERNEL_LOAD_SUM(T, suffix)                               \
  COTERIE_KERNEL_INLINE Vector<T> SwitchLoadSum(const Vector<T>* from) { \
    Vector<unsigned> sum;                                                \
    asm volatile("multimem.ld_reduce.relaxed.sys.global.add." suffix     \
                 " {%0, %1, %2, %3}, [%4];"                              \
                 : "=r"(sum.at[0]), "=r"(sum.at[1]), "=r"(sum.at[2]),    \
                   "=r"(sum.at[3])                                       \
                 : "l"(from)                                             \
                 : "memory");                                            \
    return BitCast<Vector<T>>(sum);                                      \
  }
COTERIE_KERNEL_LOAD_SUM(float, "v4.f32")
COTERIE_KERNEL_LOAD_SUM(F16, "acc::f32.v4.f16x2")
COTERIE_KERNEL_LOAD_SUM(BF16, "acc::f32.v4.bf16x2")
#undef COTERIE_KERNEL_LOAD_SUM

// multimem.ld_reduce has no vector form for these types.
#define COTERIE_KERNEL_LOAD_SUM(T, suffix, constraint)                   \
  COTERIE_KERNEL_INLINE Vector<T> SwitchLoadSum(const Vector<T>* from) { \
    Vector<T> sum;                                                       \
    for (int i = 0; i < Vector<T>::kSize; ++i) {                         \
      asm volatile("multimem.ld_reduce.relaxed.sys.global.add." suffix   \
                   " %0, [%1];"                                          \
                   : constraint(sum.at[i])                               \
                   : "l"(&from->at[i])                                   \
                   : "memory");                                          \
    }                                                                    \
    return sum;                                                          \
  }
COTERIE_KERNEL_LOAD_SUM(double, "f64", "=d")
COTERIE_KERNEL_LOAD_SUM(int, "s32", "=r")
COTERIE_KERNEL_LOAD_SUM(unsigned, "u32", "=r")
#undef COTERIE_KERNEL_LOAD_SUM
#endif

}  // namespace internal

// Loads the Vector at `index` from every rank, and returns the sum. The
// multimem must start on a multiple of 16 bytes.
template <typename T>
COTERIE_KERNEL_INLINE Vector<T> MultimemLoadSum(const Multimem& multimem,
                                                Uint64 index) {
#ifdef COTERIE_KERNEL_HAS_MULTIMEM_INSTRUCTIONS
  if (multimem.address != nullptr) {
    return internal::SwitchLoadSum(
        static_cast<const Vector<T>*>(multimem.address) + index);
  }
#endif
  using Sum = internal::Sum<T>;
  decltype(Sum::Widen(T{})) totals[Vector<T>::kSize] = {};
  for (int rank = 0; rank < multimem.num_ranks; ++rank) {
    const Vector<T> next =
        static_cast<const Vector<T>*>(multimem.peer_addresses[rank])[index];
    for (int i = 0; i < Vector<T>::kSize; ++i) {
      // Starting from zero would turn -0 into +0.
      totals[i] = rank == 0 ? Sum::Widen(next.at[i])
                            : totals[i] + Sum::Widen(next.at[i]);
    }
  }
  Vector<T> sum;
  for (int i = 0; i < Vector<T>::kSize; ++i) sum.at[i] = Sum::Narrow(totals[i]);
  return sum;
}

// Stores `value` as the Vector at `index` on every rank.
template <typename T>
COTERIE_KERNEL_INLINE void MultimemStore(const Multimem& multimem, Uint64 index,
                                         const Vector<T>& value) {
#ifdef COTERIE_KERNEL_HAS_MULTIMEM_INSTRUCTIONS
  if (multimem.address != nullptr) {
    const auto words = internal::BitCast<Vector<unsigned>>(value);
    asm volatile("multimem.st.relaxed.sys.global.v4.f32 [%0], {%1, %2, %3, %4};"
                 :
                 : "l"(static_cast<Vector<T>*>(multimem.address) + index),
                   "r"(words.at[0]), "r"(words.at[1]), "r"(words.at[2]),
                   "r"(words.at[3])
                 : "memory");
    return;
  }
#endif
  for (int rank = 0; rank < multimem.num_ranks; ++rank) {
    static_cast<Vector<T>*>(multimem.peer_addresses[rank])[index] = value;
  }
}

// Orders multimem accesses with ordinary accesses to the same memory, which a
// multicast address aliases. A thread calls it twice: between a barrier and its
// multimem accesses, and again between those accesses and the next barrier.
COTERIE_KERNEL_INLINE void MultimemFence(
    [[maybe_unused]] const Multimem& multimem) {
#ifdef COTERIE_KERNEL_HAS_MULTIMEM_INSTRUCTIONS
  if (multimem.address != nullptr)
    asm volatile("fence.proxy.alias;" : : : "memory");
#endif
}

}  // namespace coterie::kernel

#endif  // COTERIE_KERNEL_MULTIMEM_H_
