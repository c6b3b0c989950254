// The primitives that kernels are written over, on the CPU: a thread or a fiber
// for each GPU thread, with the memory orders that the GPU is asked for, so
// that ThreadSanitizer checks the protocols.
#ifndef COTERIE_TESTS_SUPPORT_FAKES_CPU_PRIMITIVES_H_
#define COTERIE_TESTS_SUPPORT_FAKES_CPU_PRIMITIVES_H_

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <tuple>

#include "coterie/kernel/multimem.h"
#include "runtime/cuda/kernels/kernel.h"
#include "tests/support/fakes/fake_cuda_switch.h"
#include "tests/support/fakes/fibers.h"

namespace coterie::fake {

// Pauses between the polls of a spin wait. A long wait sleeps, so that a test
// that waits for a deadline leaves the cores to others. It sleeps only on some
// polls, because kernels count polls to decide when to read their abort flag.
class Backoff {
 public:
  void Pause() {
    if (++num_polls_ < kPollsBeforeSleep) {
      Rest({});
    } else if (num_polls_ % kPollsPerSleep == 0) {
      Rest(std::chrono::milliseconds(1));
    }
  }

 private:
  static constexpr uint64_t kPollsBeforeSleep = 256;
  static constexpr uint64_t kPollsPerSleep = 32;

  uint64_t num_polls_ = 0;
};

class BlockBarrier {
 public:
  // Whether all `num_threads` threads gave true.
  bool All(bool value, uint32_t num_threads) {
    const uint32_t phase = phase_.load(std::memory_order_relaxed);
    if (!value) any_false_.store(true, std::memory_order_relaxed);
    if (num_arrived_.fetch_add(1, std::memory_order_acq_rel) + 1 ==
        num_threads) {
      num_arrived_.store(0, std::memory_order_relaxed);
      result_ = !any_false_.exchange(false, std::memory_order_relaxed);
      phase_.store(phase + 1, std::memory_order_release);
    }
    const auto has_opened = [&] {
      return phase_.load(std::memory_order_acquire) != phase;
    };
    AwaitOtherFibers(has_opened);
    for (Backoff backoff; !has_opened();) backoff.Pause();
    return result_;
  }

 private:
  std::atomic<uint32_t> num_arrived_ = 0;
  std::atomic<uint32_t> phase_ = 0;
  std::atomic<bool> any_false_ = false;
  bool result_ = false;
};

// The start of a kernel is a release fence, and its end an acquire fence. So
// whoever hears from a kernel, even by a relaxed store, comes after the work
// that preceded that kernel, but not after the kernel's own accesses.
// ThreadSanitizer ignores fences, so these are operations on one word.
class KernelFence {
 public:
  static void Release() { word_.fetch_add(1, std::memory_order_release); }
  static void Acquire() { std::ignore = word_.load(std::memory_order_acquire); }

 private:
  static inline std::atomic<uint64_t> word_ = 0;
};

// Checks that a thread has an alias fence between each of its multimem accesses
// and the barriers on both sides of that access.
class AliasFenceCheck {
 public:
  void NoteBarrier() {
    has_missed_ |= latest_ == kAccess;
    latest_ = kBarrier;
  }
  void NoteAccess() {
    has_missed_ |= latest_ == kBarrier;
    latest_ = kAccess;
  }
  void NoteFence() { latest_ = kFence; }

  // Call it at the end of the kernel.
  bool has_missed() const { return has_missed_ || latest_ == kAccess; }

 private:
  enum : uint8_t { kBarrier, kFence, kAccess } latest_ = kBarrier;
  bool has_missed_ = false;
};

// A block's shared memory. A warp is one thread here, so kernels that keep a
// value for each warp need more of it than on a GPU.
using SharedMemory = std::array<float, 32 << 10>;

struct ThreadPlace {
  uint32_t block;
  uint32_t thread;
  uint32_t num_blocks;
  uint32_t num_threads;
  BlockBarrier* barrier;
  SharedMemory* shared;
  // Starts afresh when the thread stores a flag, which shows progress.
  Backoff backoff;
  AliasFenceCheck fences;
};

struct CpuPrimitives {
  // Whoever runs a kernel sets this first, on each of its threads or fibers.
  static ThreadPlace& place() {
    return *static_cast<ThreadPlace*>(local_value);
  }

  static uint32_t Block() { return place().block; }
  static uint32_t Thread() { return place().thread; }
  static uint32_t NumThreads() { return place().num_threads; }

  static void Sync() { All(true); }
  static bool All(bool value) {
    place().fences.NoteBarrier();
    return place().barrier->All(value, place().num_threads);
  }

  static constexpr uint32_t kWarpSize = 1;
  static float SumOverWarp(float value) { return value; }

  template <uint32_t kCount>
  static float* SharedFloats() {
    static_assert(kCount <= std::tuple_size_v<SharedMemory>);
    return place().shared->data();
  }

  template <typename T>
  static T LoadRelaxed(T& word) {
    return std::atomic_ref(word).load(std::memory_order_relaxed);
  }
  template <typename T>
  static T LoadAcquire(T& word) {
    const T value = std::atomic_ref(word).load(std::memory_order_acquire);
    KernelFence::Acquire();
    return value;
  }
  template <typename T>
  static void StoreRelease(T& word, T value) {
    std::atomic_ref(word).store(value, std::memory_order_release);
    place().backoff = {};
  }
  template <typename T>
  static void StoreRelaxed(T& word, T value) {
    std::atomic_ref(word).store(value, std::memory_order_relaxed);
    place().backoff = {};
  }
  static void Signal(uint64_t& word, uint64_t value) {
    StoreRelaxed(word, value);
  }
  // C++ has nothing weaker than a release that orders earlier reads.
  static void SignalReads(uint64_t& word, uint64_t value) {
    StoreRelease(word, value);
  }
  static uint32_t FetchOr(uint32_t& word, uint32_t bits) {
    return std::atomic_ref(word).fetch_or(bits, std::memory_order_relaxed);
  }
  static void Add(uint32_t& word, uint32_t amount) {
    std::atomic_ref(word).fetch_add(amount, std::memory_order_relaxed);
  }
  static void StoreReleaseOnDevice(unsigned long long& word,
                                   unsigned long long value) {
    StoreRelease(word, value);
  }
  static void Fence() { std::atomic_thread_fence(std::memory_order_seq_cst); }

  static cuda::Vector LoadHalves(cuda::Vector& from) {
    return {LoadRelaxed(from.low), LoadRelaxed(from.high)};
  }
  static void StoreHalves(cuda::Vector& to, cuda::Vector value) {
    std::atomic_ref(to.low).store(value.low, std::memory_order_relaxed);
    std::atomic_ref(to.high).store(value.high, std::memory_order_relaxed);
  }

  static cuda::Vector LoadIf(bool is_wanted, const std::byte* base,
                             uint32_t offset, bool /*is_streaming*/) {
    if (!is_wanted) return {};
    return *reinterpret_cast<const cuda::Vector*>(base + offset);
  }
  static void StoreIf(bool is_wanted, std::byte* base, uint32_t offset,
                      bool /*is_streaming*/, cuda::Vector value) {
    if (is_wanted) *reinterpret_cast<cuda::Vector*>(base + offset) = value;
  }

  template <typename T>
  static kernel::Vector<T> MultimemLoadSum(const kernel::Multimem& from,
                                           uint64_t index) {
    if (from.address == nullptr) return kernel::MultimemLoadSum<T>(from, index);
    const auto targets = Reach(from, index, MulticastAccess::kLoad);
    return kernel::MultimemLoadSum<T>({nullptr, targets.at, targets.count}, 0);
  }
  template <typename T>
  static void MultimemStore(const kernel::Multimem& to, uint64_t index,
                            const kernel::Vector<T>& value) {
    if (to.address == nullptr) return kernel::MultimemStore(to, index, value);
    const auto targets = Reach(to, index, MulticastAccess::kStore);
    kernel::MultimemStore({nullptr, targets.at, targets.count}, 0, value);
  }
  static void MultimemFence(const kernel::Multimem& multimem) {
    if (multimem.address == nullptr) return;
    place().fences.NoteFence();
    FenceMulticast(multimem.address);
  }

  static uint64_t Nanoseconds() {
    return std::chrono::steady_clock::now().time_since_epoch() /
           std::chrono::nanoseconds(1);
  }
  static void Relax() { place().backoff.Pause(); }
  static void Sleep(uint64_t nanoseconds) {
    Rest(std::chrono::nanoseconds(nanoseconds));
  }

 private:
  static MulticastTargets Reach(const kernel::Multimem& multimem,
                                uint64_t index, MulticastAccess access) {
    place().fences.NoteAccess();
    return ReachMulticast(static_cast<cuda::Vector*>(multimem.address) + index,
                          access);
  }
};

}  // namespace coterie::fake

#endif  // COTERIE_TESTS_SUPPORT_FAKES_CPU_PRIMITIVES_H_
