// Part of coterie/kernel.h: what differs between a GPU and a CPU.
#ifndef COTERIE_KERNEL_PLATFORM_H_
#define COTERIE_KERNEL_PLATFORM_H_

// Marks a function that kernels call.
#ifdef __CUDACC__
#define COTERIE_KERNEL_INLINE __device__ __forceinline__
#define COTERIE_KERNEL_NO_UNROLL _Pragma("unroll 1")
#else
#define COTERIE_KERNEL_INLINE inline
#define COTERIE_KERNEL_NO_UNROLL
#include <chrono>
#include <cstring>
#include <thread>
#endif

namespace coterie::kernel {

using Uint64 = unsigned long long;

#ifdef __CUDACC__

// This thread's index within its block, and the block's size.
COTERIE_KERNEL_INLINE int ThreadIndex() {
  return threadIdx.x + blockDim.x * (threadIdx.y + blockDim.y * threadIdx.z);
}
COTERIE_KERNEL_INLINE int NumThreads() {
  return blockDim.x * blockDim.y * blockDim.z;
}

namespace internal {

COTERIE_KERNEL_INLINE void SyncBlock() { __syncthreads(); }
COTERIE_KERNEL_INLINE bool AllOfBlock(bool value) {
  return __syncthreads_and(value);
}

// Whether this thread's warp has any of the block's first `count` threads.
COTERIE_KERNEL_INLINE bool WarpIsAmongFirst(int count) {
  return (ThreadIndex() & ~31) < count;
}
COTERIE_KERNEL_INLINE bool AllOfWarp(bool value) {
  // The full mask is safe in a partial warp: missing lanes count as exited.
  return __all_sync(0xffffffff, value);
}

COTERIE_KERNEL_INLINE Uint64 LoadAcquire(const Uint64* word) {
  Uint64 value;
  asm volatile("ld.acquire.sys.global.u64 %0, [%1];"
               : "=l"(value)
               : "l"(word)
               : "memory");
  return value;
}
COTERIE_KERNEL_INLINE void StoreRelease(Uint64* word, Uint64 value) {
  asm volatile("st.release.sys.global.u64 [%0], %1;"
               :
               : "l"(word), "l"(value)
               : "memory");
}
// A volatile access is relaxed, at system scope.
template <typename T>
COTERIE_KERNEL_INLINE T LoadRelaxed(const T* word) {
  return *static_cast<const volatile T*>(word);
}
template <typename T>
COTERIE_KERNEL_INLINE void StoreRelaxed(T* word, T value) {
  *static_cast<volatile T*>(word) = value;
}

COTERIE_KERNEL_INLINE Uint64 Nanoseconds() {
  Uint64 time;
  asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
  return time;
}
COTERIE_KERNEL_INLINE void Pause(Uint64 /*waited_ns*/,
                                 const Uint64* /*must_not_spin*/) {}

#else

inline int ThreadIndex() { return 0; }
inline int NumThreads() { return 1; }

namespace internal {

using std::memcpy;

inline void SyncBlock() {}
inline bool AllOfBlock(bool value) { return value; }
inline bool WarpIsAmongFirst(int count) { return count > 0; }
inline bool AllOfWarp(bool value) { return value; }

inline Uint64 LoadAcquire(const Uint64* word) {
  return __atomic_load_n(word, __ATOMIC_ACQUIRE);
}
inline void StoreRelease(Uint64* word, Uint64 value) {
  __atomic_store_n(word, value, __ATOMIC_RELEASE);
}
template <typename T>
T LoadRelaxed(const T* word) {
  return __atomic_load_n(word, __ATOMIC_RELAXED);
}
template <typename T>
void StoreRelaxed(T* word, T value) {
  __atomic_store_n(word, value, __ATOMIC_RELAXED);
}

inline Uint64 Nanoseconds() {
  return std::chrono::steady_clock::now().time_since_epoch() /
         std::chrono::nanoseconds(1);
}
// Gives up the core, which the awaited rank may need. A long wait sleeps for a
// fraction of the time that it has waited so far.
inline void Pause(Uint64 waited_ns, const Uint64* must_not_spin) {
  if (waited_ns < 300'000) {
    if (LoadRelaxed(must_not_spin) == 0) return std::this_thread::yield();
    waited_ns = 300'000;
  }
  std::this_thread::sleep_for(std::chrono::nanoseconds(
      waited_ns < 40'000'000 ? waited_ns / 8 : 5'000'000));
}

#endif

template <typename To, typename From>
COTERIE_KERNEL_INLINE To BitCast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

}  // namespace internal
}  // namespace coterie::kernel

#endif  // COTERIE_KERNEL_PLATFORM_H_
