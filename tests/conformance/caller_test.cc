// What a caller may ask of a communicator, and what it may bring along.
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cfenv>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <span>

#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

namespace coterie::test {
namespace {

RANK_TEST(ACommunicatorDescribesItself, kEveryTarget) {
  const auto info =
      client::Communicator_GetInfo({.communicator = rank.communicator()});
  RequireEqual(info.rank, rank.index());
  RequireEqual(info.num_ranks, rank.size());
  RequireEqual(info.device_ordinal, rank.device_ordinal());
  const bool has_nccl = rank.target().backend == "nccl" || rank.HasPath("nccl");
  RequireEqual(info.platform_handle != nullptr, has_nccl);
}

// Rounds upward and flushes subnormals on this thread, while it lives.
class UnusualFloatMode {
 public:
  UnusualFloatMode() {
    std::fegetenv(&saved_);
    std::fesetround(FE_UPWARD);
#ifdef __x86_64__
    constexpr unsigned kDenormalsAreZero = 0x40;
    _mm_setcsr(_mm_getcsr() | _MM_FLUSH_ZERO_ON | kDenormalsAreZero);
#elif defined(__aarch64__)
    std::fenv_t mode;
    std::fegetenv(&mode);
    mode.__fpcr |= 1 << 24;  // Flush to zero.
    std::fesetenv(&mode);
#endif
  }
  UnusualFloatMode(const UnusualFloatMode&) = delete;
  UnusualFloatMode& operator=(const UnusualFloatMode&) = delete;
  ~UnusualFloatMode() { std::fesetenv(&saved_); }

  static bool IsInForce() {
    const volatile float smallest = std::numeric_limits<float>::min();
    return smallest / 2 == 0 && 1 + smallest > 1;
  }

 private:
  std::fenv_t saved_{};
};

RANK_TEST(TheCallersFloatModeIsNeitherUsedNorChanged, !target.on_gpu()) {
  // A new thread inherits the mode of the one that starts it.
  const client::Stream stream = [&] {
    const UnusualFloatMode mode;
    return rank.MakeStream();
  }();
  for (const Coterie_ElementType type : {COTERIE_TYPE_F16, COTERIE_TYPE_BF16,
                                         COTERIE_TYPE_F32, COTERIE_TYPE_F64}) {
    for (const Coterie_Reduction reduction : kArithmeticReductions) {
      const Call call = {.type = type, .reduction = reduction, .count = 709};
      const CheckedCall on_this_thread(rank, call);
      const CheckedCall on_stream(rank, call);
      {
        const UnusualFloatMode mode;
        on_this_thread.Launch();
        on_stream.Launch({.stream = stream.get()});
        REQUIRE(UnusualFloatMode::IsInForce());
      }
      client::Stream_Synchronize({.stream = stream.get()});
      on_this_thread.Verify();
      on_stream.Verify();
    }
  }
}

// A little over 2^32 bytes that take almost no memory: the first 2^32 are one
// window, mapped again and again, and only the tail is separate.
class SparseBuffer {
 public:
  static constexpr size_t kTailOffset = size_t{1} << 32;
  static constexpr size_t kSize = kTailOffset + 4099;

  SparseBuffer(uint8_t in_window, uint8_t in_tail)
      : data_(static_cast<uint8_t*>(
            mmap(nullptr, kSize, PROT_READ | PROT_WRITE,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0))) {
    REQUIRE(data_ != MAP_FAILED);
    const int file = memfd_create("window", MFD_CLOEXEC);
    REQUIRE(ftruncate(file, kWindowSize) == 0);
    for (size_t offset = 0; offset < kTailOffset; offset += kWindowSize) {
      REQUIRE(mmap(data_ + offset, kWindowSize, PROT_READ | PROT_WRITE,
                   MAP_SHARED | MAP_FIXED | MAP_POPULATE, file,
                   0) != MAP_FAILED);
    }
    close(file);
    std::ranges::fill(window(), in_window);
    std::ranges::fill(tail(), in_tail);
  }
  SparseBuffer(const SparseBuffer&) = delete;
  SparseBuffer& operator=(const SparseBuffer&) = delete;
  ~SparseBuffer() { munmap(data_, kSize); }

  uint8_t* data() const { return data_; }
  std::span<uint8_t> window() const { return {data_, kWindowSize}; }
  std::span<uint8_t> tail() const {
    return {data_ + kTailOffset, data_ + kSize};
  }

 private:
  static constexpr size_t kWindowSize = size_t{2} << 20;

  uint8_t* data_;
};

RANK_TEST(CountsAndOffsetsHave64Bits, target.Name() == "host_threads_2") {
  const SparseBuffer send(1 + rank.index(), 10 + rank.index());
  const SparseBuffer recv(0, 0);
  Submit(rank, {.type = COTERIE_TYPE_U8, .count = SparseBuffer::kSize},
         {send.data(), SparseBuffer::kSize}, {recv.data(), SparseBuffer::kSize},
         {});
  RequireEqual(std::ranges::count(recv.window(), 1 + 2),
               std::ssize(recv.window()));
  RequireEqual(std::ranges::count(recv.tail(), 10 + 11),
               std::ssize(recv.tail()));
}

}  // namespace
}  // namespace coterie::test
