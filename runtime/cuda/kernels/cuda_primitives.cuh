// The primitives that kernels are written over, on a GPU. Memory order is
// always at system scope: the other side may be another GPU, or the host.
#ifndef COTERIE_RUNTIME_CUDA_KERNELS_CUDA_PRIMITIVES_CUH_
#define COTERIE_RUNTIME_CUDA_KERNELS_CUDA_PRIMITIVES_CUH_

#include <cstdint>
#include <cuda/atomic>

#include "runtime/cuda/kernels/kernel.h"

#define COTERIE_KERNEL_OF(num_threads, name, Params, ...)     \
  extern "C" __global__ void __launch_bounds__(               \
      num_threads, ::coterie::cuda::kBlocksPerMultiprocessor) \
      name(const __grid_constant__ Params params) {           \
    using Gpu = ::coterie::cuda::CudaPrimitives<num_threads>; \
    __VA_ARGS__(params);                                      \
  }
#define COTERIE_KERNEL(...) \
  COTERIE_KERNEL_OF(::coterie::cuda::kThreadsPerBlock, __VA_ARGS__)
#define COTERIE_NARROW_KERNEL(...) \
  COTERIE_KERNEL_OF(::coterie::cuda::kThreadsPerBlock / 2, __VA_ARGS__)

namespace coterie::cuda {

template <uint32_t kNumThreads>
struct CudaPrimitives {
  COTERIE_DEVICE static uint32_t Block() { return blockIdx.x; }
  COTERIE_DEVICE static uint32_t Thread() { return threadIdx.x; }
  // A power of two.
  COTERIE_DEVICE static uint32_t NumThreads() { return kNumThreads; }

  // Barriers among a block's threads. All says whether each one gave true.
  COTERIE_DEVICE static void Sync() { __syncthreads(); }
  COTERIE_DEVICE static bool All(bool value) {
    return __syncthreads_and(value);
  }

  template <typename T>
  COTERIE_DEVICE static T LoadRelaxed(T& word) {
    return Atomic<T>(word).load(::cuda::memory_order_relaxed);
  }
  template <typename T>
  COTERIE_DEVICE static T LoadAcquire(T& word) {
    return Atomic<T>(word).load(::cuda::memory_order_acquire);
  }
  template <typename T>
  COTERIE_DEVICE static void StoreRelease(T& word, T value) {
    Atomic<T>(word).store(value, ::cuda::memory_order_release);
  }
  template <typename T>
  COTERIE_DEVICE static void StoreRelaxed(T& word, T value) {
    Atomic<T>(word).store(value, ::cuda::memory_order_relaxed);
  }
  // Tells a LoadAcquire that the stream's earlier work has ended. The start of
  // the kernel is the fence, so this orders none of the kernel's own accesses.
  COTERIE_DEVICE static void Signal(uint64_t& word, uint64_t value) {
    StoreRelaxed(word, value);
  }
  // These two are relaxed, and only for the device's own memory.
  COTERIE_DEVICE static uint32_t FetchOr(uint32_t& word, uint32_t bits) {
    return Atomic<uint32_t>(word).fetch_or(bits, ::cuda::memory_order_relaxed);
  }
  COTERIE_DEVICE static void Add(uint32_t& word, uint32_t amount) {
    atomicAdd(&word, amount);
  }
  COTERIE_DEVICE static void Fence() { __threadfence_system(); }

  // Relaxed. Each 64-bit half is atomic by itself.
  COTERIE_DEVICE static Vector LoadHalves(Vector& from) {
    Vector value;
    asm volatile("ld.relaxed.sys.global.v2.u64 {%0, %1}, [%2];"
                 : "=l"(value.low), "=l"(value.high)
                 : "l"(&from)
                 : "memory");
    return value;
  }
  COTERIE_DEVICE static void StoreHalves(Vector& to, Vector value) {
    asm volatile("st.relaxed.sys.global.v2.u64 [%0], {%1, %2};"
                 :
                 : "l"(&to), "l"(value.low), "l"(value.high)
                 : "memory");
  }

  // Plain accesses to data that the cache should give up first.
  COTERIE_DEVICE static Vector LoadOnce(const Vector& from) {
    const ulonglong2 value = __ldcs(reinterpret_cast<const ulonglong2*>(&from));
    return {value.x, value.y};
  }
  COTERIE_DEVICE static void StoreOnce(Vector& to, Vector value) {
    __stcs(reinterpret_cast<ulonglong2*>(&to), {value.low, value.high});
  }

  COTERIE_DEVICE static uint64_t Nanoseconds() {
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  }
  // Called in each turn of a spin. The scheduler needs no hint.
  COTERIE_DEVICE static void Relax() {}
  // Pauses this thread for at least that long.
  COTERIE_DEVICE static void Sleep(uint64_t nanoseconds) {
    const uint64_t start = Nanoseconds();
    // The difference is unsigned, so a clock that is set back ends the pause.
    while (Nanoseconds() - start < nanoseconds) __nanosleep(1000);
  }

 private:
  template <typename T>
  using Atomic = ::cuda::atomic_ref<T, ::cuda::thread_scope_system>;
};

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_KERNELS_CUDA_PRIMITIVES_CUH_
