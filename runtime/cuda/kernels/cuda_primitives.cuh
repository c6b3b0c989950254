// The GPU's implementation of the primitives that kernels are written over (see
// kernel.h). Loads, stores and fences have system scope, because the other side
// may be another GPU or the host.
#ifndef COTERIE_RUNTIME_CUDA_KERNELS_CUDA_PRIMITIVES_CUH_
#define COTERIE_RUNTIME_CUDA_KERNELS_CUDA_PRIMITIVES_CUH_

#include <cstddef>
#include <cstdint>
#include <cuda/atomic>

#include "coterie/kernel/multimem.h"
#include "runtime/cuda/kernels/kernel.h"

#define COTERIE_KERNEL_OF(num_threads, name, Params, ...)     \
  extern "C" __global__ void __launch_bounds__(               \
      (num_threads) * ::coterie::cuda::kMostBlocksPerCta, 1)  \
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
  // The logical block. Each row of a CTA is one. All the block's threads must
  // call this. The shuffle shows the compiler that a warp has only one value,
  // so that what follows from it can stay in uniform registers.
  COTERIE_DEVICE static uint32_t Block() {
    return __shfl_sync(~0U, threadIdx.y, 0) * gridDim.x + blockIdx.x;
  }
  COTERIE_DEVICE static uint32_t Thread() { return threadIdx.x; }
  // The number of threads in a block, which is a power of two.
  COTERIE_DEVICE static uint32_t NumThreads() { return kNumThreads; }

  // Sync and All are barriers among a block's threads. All also returns whether
  // every thread passed true. Each block of a CTA has a named barrier of its
  // own, so no thread may exit while others of its block will use the barrier.
  //
  // The barriers are `aligned`, as __syncthreads is, so a warp's threads come
  // together before it arrives. Without that, a warp that has split while
  // polling can hang at the barrier, where no deadline reaches it.
  COTERIE_DEVICE static void Sync() {
    asm volatile("barrier.sync.aligned %0, %1;"
                 :
                 : "r"(threadIdx.y), "n"(kNumThreads)
                 : "memory");
  }
  COTERIE_DEVICE static bool All(bool value) {
    uint32_t result;
    asm volatile(
        "{ .reg .pred p;"
        "  setp.ne.u32 p, %1, 0;"
        "  barrier.red.and.aligned.pred p, %2, %3, p;"
        "  selp.u32 %0, 1, 0, p; }"
        : "=r"(result)
        : "r"(uint32_t{value}), "r"(threadIdx.y), "n"(kNumThreads)
        : "memory");
    return result != 0;
  }

  // Returns the sum of a warp's values to all its threads, which must all call
  // this. It adds neighbours, then neighbouring sums, and so on.
  static constexpr uint32_t kWarpSize = 32;
  COTERIE_DEVICE static float SumOverWarp(float value) {
    COTERIE_UNROLL
    for (uint32_t distance = 1; distance < kWarpSize; distance *= 2)
      value += __shfl_xor_sync(~0U, value, distance);
    return value;
  }

  // The block's shared memory, whose contents are undefined at first.
  template <uint32_t kCount>
  COTERIE_DEVICE static float* SharedFloats() {
    __shared__ float of_block[kMostBlocksPerCta][kCount];
    return of_block[threadIdx.y];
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
  // Like StoreRelease, and much faster, if the reader runs on this GPU.
  COTERIE_DEVICE static void StoreReleaseOnDevice(unsigned long long& word,
                                                  unsigned long long value) {
    asm volatile("st.release.gpu.u64 [%0], %1;"
                 :
                 : "l"(&word), "l"(value)
                 : "memory");
  }
  // Tells a reader, which uses LoadAcquire, that the stream's earlier work has
  // ended. A relaxed store is enough, because the start of this kernel acts as
  // the fence. It orders none of this kernel's own accesses.
  COTERIE_DEVICE static void Signal(uint64_t& word, uint64_t value) {
    StoreRelaxed(word, value);
  }
  // Tells a writer, which uses LoadAcquire, that it may overwrite what this
  // block read before its last Sync. The block must have used all those values
  // by then. Their loads have therefore ended, and a relaxed store is enough,
  // as in NCCL. It orders none of the block's writes.
  COTERIE_DEVICE static void SignalReads(uint64_t& word, uint64_t value) {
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

  // These two are ordinary accesses to the aligned Vector at `base + offset`,
  // which take no room in the L1 cache. They do nothing unless `is_wanted`, and
  // the load then gives zero. Data that is touched once `is_streaming`, so that
  // the L2 cache evicts it first.
  //
  // Each is a single instruction. With a choice between two instructions, the
  // compiler would put a branch or a wait between a thread's loads.
  COTERIE_DEVICE static Vector LoadIf(bool is_wanted, const std::byte* base,
                                      uint32_t offset, bool is_streaming) {
    Vector value = {};
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %3, 0;"
        "  @p ld.global.L1::no_allocate.L2::cache_hint.v2.u64"
        "     {%0, %1}, [%2], %4; }"
        : "+l"(value.low), "+l"(value.high)
        : "l"(base + offset), "r"(uint32_t{is_wanted}),
          "l"(CachePolicy(is_streaming))
        : "memory");
    return value;
  }
  COTERIE_DEVICE static void StoreIf(bool is_wanted, std::byte* base,
                                     uint32_t offset, bool is_streaming,
                                     Vector value) {
    asm volatile(
        "{ .reg .pred p; setp.ne.u32 p, %3, 0;"
        "  @p st.global.L1::no_allocate.L2::cache_hint.v2.u64"
        "     [%2], {%0, %1}, %4; }"
        :
        : "l"(value.low), "l"(value.high), "l"(base + offset),
          "r"(uint32_t{is_wanted}), "l"(CachePolicy(is_streaming))
        : "memory");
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
  COTERIE_DEVICE static uint64_t CachePolicy(bool is_streaming) {
    uint64_t first;
    uint64_t normal;
    asm("createpolicy.fractional.L2::evict_first.b64 %0;" : "=l"(first));
    asm("createpolicy.fractional.L2::evict_normal.b64 %0;" : "=l"(normal));
    return is_streaming ? first : normal;
  }

  template <typename T>
  using Atomic = ::cuda::atomic_ref<T, ::cuda::thread_scope_system>;
};

}  // namespace coterie::cuda

#endif  // COTERIE_RUNTIME_CUDA_KERNELS_CUDA_PRIMITIVES_CUH_
