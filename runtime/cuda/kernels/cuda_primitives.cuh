// The GPU's implementation of the primitives that kernels are written over (see
// kernel.h). Loads, stores and fences have system scope, because the other side
// may be another GPU or the host.
#ifndef COTERIE_RUNTIME_CUDA_KERNELS_CUDA_PRIMITIVES_CUH_
#define COTERIE_RUNTIME_CUDA_KERNELS_CUDA_PRIMITIVES_CUH_

#include <cstdint>
#include <cuda/atomic>

#include "coterie/kernel/multimem.h"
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
  // The number of threads in a block, which is a power of two.
  COTERIE_DEVICE static uint32_t NumThreads() { return kNumThreads; }

  // Sync and All are barriers among a block's threads. All also returns whether
  // every thread passed true.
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
  // Tells a reader, which uses LoadAcquire, that the stream's earlier work has
  // ended. A relaxed store is enough, because the start of this kernel acts as
  // the fence. It orders none of this kernel's own accesses.
  COTERIE_DEVICE static void Signal(uint64_t& word, uint64_t value) {
    StoreRelaxed(word, value);
  }
  // FetchOr and Add are relaxed. Use them only on this device's own memory.
  COTERIE_DEVICE static uint32_t FetchOr(uint32_t& word, uint32_t bits) {
    return Atomic<uint32_t>(word).fetch_or(bits, ::cuda::memory_order_relaxed);
  }
  COTERIE_DEVICE static void Add(uint32_t& word, uint32_t amount) {
    atomicAdd(&word, amount);
  }
  COTERIE_DEVICE static void Fence() { __threadfence_system(); }

  // These two are relaxed 16-byte accesses. Each 64-bit half is atomic, but the
  // whole vector is not, so the LL protocol puts a flag in each half.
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

  // These two are ordinary accesses with the streaming hint (.cs), for data
  // that is touched once. The cache evicts such data first.
  COTERIE_DEVICE static Vector LoadOnce(const Vector& from) {
    const ulonglong2 value = __ldcs(reinterpret_cast<const ulonglong2*>(&from));
    return {value.x, value.y};
  }
  COTERIE_DEVICE static void StoreOnce(Vector& to, Vector value) {
    __stcs(reinterpret_cast<ulonglong2*>(&to), {value.low, value.high});
  }

  // These three are the functions that users' kernels call.
  template <typename T>
  COTERIE_DEVICE static kernel::Vector<T> MultimemLoadSum(
      const kernel::Multimem& from, uint64_t index) {
    return kernel::MultimemLoadSum<T>(from, index);
  }
  template <typename T>
  COTERIE_DEVICE static void MultimemStore(const kernel::Multimem& to,
                                           uint64_t index,
                                           const kernel::Vector<T>& value) {
    kernel::MultimemStore(to, index, value);
  }
  COTERIE_DEVICE static void MultimemFence(const kernel::Multimem& multimem) {
    kernel::MultimemFence(multimem);
  }

  COTERIE_DEVICE static uint64_t Nanoseconds() {
    uint64_t time;
    asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(time));
    return time;
  }
  // A spin loop calls this in each iteration. A GPU's scheduler needs no hint.
  COTERIE_DEVICE static void Relax() {}
  // Pauses this thread for at least `nanoseconds`.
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
