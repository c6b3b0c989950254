// Runs peer's kernels with counters just below their wrap, which a clique would
// take days to reach. The arenas are in pinned memory, where a test can set and
// read them on a real GPU as on the emulated one.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>
#include <vector>

#include "runtime/backends/gpu/common/gpu_stream.h"
#include "runtime/backends/gpu/peer/algorithms/channel.h"
#include "runtime/backends/gpu/peer/kernel_loader.h"
#include "runtime/backends/gpu/peer/kernels/ll_packet.h"
#include "runtime/backends/gpu/peer/launcher.h"
#include "runtime/cuda/pinned.h"
#include "tests/support/fakes/cpu_primitives.h"
#include "tests/support/require.h"

namespace coterie::peer {
namespace {

void RequireOk(const absl::Status& status) {
  if (!status.ok()) test::Fail(status.ToString());
}

template <typename T>
T ValueOf(absl::StatusOr<T> result) {
  RequireOk(result.status());
  return *std::move(result);
}

// Two ranks of one channel each.
class Pair : public testing::Test {
 protected:
  static constexpr Plan kPlan = {.geometry = {.num_ranks = 2,
                                              .num_channels = 1,
                                              .num_stripes = 1,
                                              .cell_size = 256},
                                 .max_ctas = 1,
                                 .max_blocks = 2};
  static constexpr std::chrono::nanoseconds kTimeout = std::chrono::seconds(30);

  struct Memory {
    alignas(256) std::byte arena[256 << 10];
    alignas(256) std::byte bulk[4096];
    alignas(256) std::byte send[32 << 10];
    alignas(256) std::byte recv[32 << 10];
    FailureReport report;
    gpu::HoldState hold = {.is_released = 1};
  };

  void SetUp() override {
    if (const auto driver = cuda::LoadDriver(); !driver.ok())
      GTEST_SKIP() << driver.status().message();
    ASSERT_LE(kPlan.geometry.arena_size(), sizeof(Memory::arena));
    ASSERT_LE(kPlan.geometry.bulk_size(), sizeof(Memory::bulk));
    device_ = ValueOf(cuda::Device::Get(0));
    for (auto& memory : memories_)
      memory = ValueOf(cuda::MakePinned<Memory>(*device_));
    for (const int rank : {0, 1}) {
      const Context context = {
          .geometry = kPlan.geometry,
          .rank = rank,
          .arenas = {memory(0).arena, memory(1).arena},
          .report = &memory(rank).report,
          .hold = &memory(rank).hold,
          .timeout_ns = static_cast<uint64_t>(kTimeout.count())};
      launchers_[rank] = std::make_unique<Launcher>(
          ValueOf(LoadKernels(*device_)), kPlan, context,
          BulkAddresses{{memory(0).bulk, memory(1).bulk}},
          /*is_reproducible=*/false);
      streams_[rank] = ValueOf(gpu::GpuStream::Create(*device_));
      RequireOk(streams_[rank]->WarmUp());
    }
  }

  Memory& memory(int rank) { return *memories_[rank]; }

  template <typename T>
  T& InArena(int rank, uint32_t offset) {
    return *reinterpret_cast<T*>(memory(rank).arena + offset);
  }

  // Calls `launch(rank, launcher)` for both, and waits.
  template <typename Launch>
  void Run(const Launch& launch) {
    const cuda::DeviceScope scope(*device_);
    for (const int rank : {0, 1}) {
      launchers_[rank]->Begin(streams_[rank]->get());
      RequireOk(launch(rank, *launchers_[rank]));
    }
    for (const int rank : {0, 1}) {
      RequireOk(streams_[rank]->Synchronize(2 * kTimeout));
      EXPECT_EQ(memory(rank).report.failure, Failure::kNone);
    }
  }

 private:
  cuda::Device* device_ = nullptr;
  std::array<cuda::Pinned<Memory>, 2> memories_;
  std::array<std::unique_ptr<Launcher>, 2> launchers_;
  std::array<std::unique_ptr<gpu::GpuStream>, 2> streams_;
};

// A sum takes the kernel for small calls, and a maximum the general one.
class LLWrap : public Pair, public testing::WithParamInterface<Reduction> {
 protected:
  static constexpr size_t kCount = 64;

  void SkipToRound(uint64_t round) {
    for (const int rank : {0, 1}) {
      InArena<ChannelHeader>(rank, kPlan.geometry.channel_offset(0))
          .counters.num_ll_rounds = round - 1;
    }
  }

  // Rank 0 contributes `count` copies of `value`, and rank 1 of `2 * value`.
  void CheckAllReduce(float value, size_t count) {
    Run([&](int rank, Launcher& launcher) {
      std::fill_n(reinterpret_cast<float*>(memory(rank).send), count,
                  rank == 0 ? value : 2 * value);
      const Collective call = {
          {count, Operation::kAllReduce, ElementType::kF32, GetParam()},
          memory(rank).send,
          memory(rank).recv};
      return launcher.LaunchLL(CollectiveView(call, nullptr, rank, 2),
                               Shots::kOne);
    });
    const float expected =
        GetParam() == Reduction::kSum ? 3 * value : 2 * value;
    for (const int rank : {0, 1}) {
      const auto* result = reinterpret_cast<float*>(memory(rank).recv);
      EXPECT_EQ(std::vector(result, result + count),
                std::vector(count, expected));
    }
  }

  // Whether rank 0 would take the last packet of `kCount` floats for `round`'s.
  bool LooksArrived(uint64_t round) {
    LLSlot* buffer =
        &InArena<LLSlot>(0, kPlan.geometry.channel_offset(0) +
                                kPlan.geometry.ll_buffer_offset(round));
    Vector payload = {};
    return LoadPacket<fake::CpuPrimitives>(buffer[1],
                                           kCount * sizeof(float) - kVectorSize)
        .Unpack(FlagOf(round), payload);
  }
};

TEST_P(LLWrap, ReducesAcrossTheWrapOfFlagsAndOfThirtyTwoBits) {
  for (const uint64_t boundary : {kFlagPeriod, 2 * kFlagPeriod}) {
    SkipToRound(boundary - 4);
    for (int value = 1; value <= 8; ++value)
      CheckAllReduce(static_cast<float>(value), kCount);
  }
}

TEST_P(LLWrap, APacketFromAPeriodAgoDoesNotLookNew) {
  for (const uint32_t round : {1U, 2U}) {
    CheckAllReduce(static_cast<float>(round), kCount);
    ASSERT_TRUE(LooksArrived(round + kFlagPeriod));
  }
  // Shorter calls leave those packets alone, until the buffers are cleared.
  SkipToRound(kFlagPeriod - 3);
  for (int i = 0; i < 4; ++i) CheckAllReduce(5, 2);
  EXPECT_FALSE(LooksArrived(1 + kFlagPeriod));
  EXPECT_FALSE(LooksArrived(2 + kFlagPeriod));
}

INSTANTIATE_TEST_SUITE_P(In, LLWrap,
                         testing::Values(Reduction::kSum, Reduction::kMax),
                         [](const auto& test) { return NameOf(test.param); });

class Transfers : public Pair {
 protected:
  StripeHeader& StripeOf(int rank) {
    return InArena<StripeHeader>(
        rank, kPlan.geometry.stripe_offset(rank, 1 - rank, 0));
  }

  void SkipToCell(uint64_t cell) {
    for (const int rank : {0, 1}) {
      StripeHeader& stripe = StripeOf(rank);
      stripe.num_sent = stripe.num_received = stripe.num_consumed = cell;
    }
  }

  // Rank 0 sends `size` bytes, and rank 1 sends some more. Two transfers in
  // each direction take the general kernel, even if they are short.
  void CheckExchange(size_t size, int num_transfers = 1) {
    const auto message_of = [&](int sender) {
      std::vector<std::byte> bytes(size + (sender == 0 ? 0 : size / 2 + 1));
      for (size_t i = 0; i < bytes.size(); ++i)
        bytes[i] = static_cast<std::byte>((i + size + sender) % 251);
      return bytes;
    };
    Run([&](int rank, Launcher& launcher) {
      std::ranges::copy(message_of(rank), memory(rank).send);
      std::vector<Transfer> transfers;
      for (int i = 0; i < 2 * num_transfers; ++i) {
        const bool is_send = i % 2 == 0;
        transfers.push_back({{message_of(is_send ? rank : 1 - rank).size(),
                              Operation::kTransfer, ElementType::kU8},
                             1 - rank,
                             is_send,
                             is_send ? memory(rank).send : memory(rank).recv});
      }
      return LaunchTransfers(launcher, transfers);
    });
    for (const int rank : {0, 1}) {
      const std::vector<std::byte> expected = message_of(1 - rank);
      const std::byte* received = memory(rank).recv;
      EXPECT_EQ(std::vector(received, received + expected.size()), expected);
    }
  }

  // Whether rank 0 would take the packet at byte 1,024 for that of `cell`.
  bool LooksArrived(uint64_t cell) {
    auto& data = InArena<LLCell>(0, kPlan.geometry.ll_cell_offset(0, 1, cell));
    Vector payload = {};
    return LoadPacket<fake::CpuPrimitives>(data.slots[0], 1024)
        .Unpack(FlagOf(cell), payload);
  }
};

TEST_F(Transfers, APacketFromAPeriodAgoDoesNotLookNew) {
  constexpr uint64_t kDepth = StripeHeader::kDepth;
  // The size and number of transfers that each kind of kernel and cell takes.
  for (const auto& [size, count] : {std::pair{8, 1}, {8, 2}, {17'000, 1}}) {
    SkipToCell(kDepth);
    for (uint64_t cell = kDepth; cell < 2 * kDepth; ++cell) {
      CheckExchange(2000);
      ASSERT_TRUE(LooksArrived(cell + kFlagPeriod));
    }
    SkipToCell(kFlagPeriod / 2);
    for (uint64_t i = 0; i < kDepth; ++i) CheckExchange(size, count);
    for (uint64_t cell = kDepth; cell < 2 * kDepth; ++cell)
      EXPECT_FALSE(LooksArrived(cell + kFlagPeriod)) << size << " " << count;
  }
}

class TransferWrap : public Transfers,
                     public testing::WithParamInterface<uint64_t> {};

TEST_P(TransferWrap, LongTransfersCrossTheBoundary) {
  SkipToCell(GetParam() - 3);
  CheckExchange(17'000);
  EXPECT_GT(StripeOf(0).num_sent, GetParam());
}

TEST_P(TransferWrap, ShortTransfersCrossTheBoundary) {
  SkipToCell(GetParam() - 3);
  for (size_t size = 1000; size < 1006; ++size)
    CheckExchange(size, size % 2 == 0 ? 1 : 2);
  EXPECT_GT(StripeOf(0).num_sent, GetParam());
}

INSTANTIATE_TEST_SUITE_P(At, TransferWrap,
                         testing::Values(uint64_t{1} << 31, uint64_t{1} << 32));

}  // namespace
}  // namespace coterie::peer
