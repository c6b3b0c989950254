// The handles for users' kernels, in what does not depend on the backend: their
// lifetimes, and the arguments that one rank can refuse alone.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

client::SymmetricMemory Register(const client::Communicator& communicator,
                                 Coterie_Buffer range) {
  return client::SymmetricMemory(
      client::SymmetricMemory_Create(
          {.communicator = communicator.get(), .range = range})
          .symmetric_memory);
}

client::DeviceCommunicator Create(
    const client::Communicator& communicator,
    const Coterie_DeviceRequirements* requirements) {
  return client::DeviceCommunicator(
      client::DeviceCommunicator_Create(
          {.communicator = communicator.get(), .requirements = requirements})
          .device_communicator);
}

// Rank 0's sum works in symmetric memory, and is waiting for rank 1.
struct PendingDirectSum {
  PendingDirectSum() {
    InParallel(2, [&](int rank) {
      memories[rank] =
          Register(communicators[rank], {&values[rank], sizeof(int32_t)});
    });
    Coterie_Event* started = nullptr;
    StartSum(communicators[0], values.data(),
             {.stream = stream.get(), .event = &started});
    event.reset(started);
  }

  void Complete() {
    StartSum(communicators[1], &values[1]);
    client::Event_Await({.event = event.get()});
    EXPECT_EQ(values, (std::array{3, 3}));
  }

  std::array<std::function<void()>, 5> Destroyers() {
    return {[&] { client.reset(); }, [&] { clique.reset(); },
            [&] { communicators[0].reset(); }, [&] { stream.reset(); },
            [&] { memories[0].reset(); }};
  }

  std::array<int32_t, 2> values = {1, 2};
  client::Client client = HostClient({{"algorithm", "direct"}});
  client::Clique clique = client::MakeClique(client, 2);
  std::array<client::Communicator, 2> communicators = {
      client::GetCommunicator(clique, 0), client::GetCommunicator(clique, 1)};
  client::Stream stream = client::MakeStream(client);
  std::array<client::SymmetricMemory, 2> memories;
  client::Event event;
};

TEST(SymmetricMemory, MayBeDestroyedInAnyOrderWithWorkInFlight) {
  std::array order = {0, 1, 2, 3, 4};
  do {
    PendingDirectSum sum;
    for (const int index : order) sum.Destroyers()[index]();
    sum.Complete();
  } while (std::ranges::next_permutation(order).found);
}

TEST(SymmetricMemoryDeathTest, AForkedChildCannotUseOrHarmIt) {
  GTEST_FLAG_SET(death_test_style, "fast");  // A plain fork.
  PendingDirectSum sum;
  const auto misuse = [&] {
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"fork"},
                 [&] { InfoOf(sum.memories[0]); });
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"fork"},
                 [&] { Register(sum.communicators[1], {&sum.values[1], 1}); });
    for (const auto& destroy : sum.Destroyers()) destroy();
    std::_Exit(0);
  };
  EXPECT_EXIT(misuse(), testing::ExitedWithCode(0), "");
  sum.Complete();
}

// Collects the descriptions of the device communicators that cliques destroy.
struct DestructionLog {
  client::Client MakeClient() {
    const std::array<Coterie_Option, 2> options = {
        {{"backend", "host"}, {"log_level", "debug"}}};
    return client::Client(client::Client_Create({.options = options.data(),
                                                 .num_options = options.size(),
                                                 .log = Record,
                                                 .log_user_arg = this})
                              .client);
  }

  static void Record(Coterie_LogLevel /*level*/, const char* text, void* self) {
    const std::string_view message = text;
    const size_t start = message.find("destroying device communicator {");
    if (start == std::string_view::npos) return;
    auto& log = *static_cast<DestructionLog*>(self);
    const std::scoped_lock lock(log.mutex);
    log.entries.emplace_back(message.substr(message.find('{', start)));
  }

  std::mutex mutex;
  std::vector<std::string> entries;
};

TEST(DeviceCommunicators, TheCliqueDestroysThemByRankThenRequirements) {
  DestructionLog log;
  client::Clique clique = client::MakeClique(log.MakeClient(), 2);
  // As text, 10 would come before 9.
  for (const int32_t count : {9, 10, 1}) {
    const Coterie_DeviceRequirements requirements = Barriers(count);
    std::array<client::DeviceCommunicator, 2> made;
    InParallel(2, [&](int rank) {
      made[rank] = Create(client::GetCommunicator(clique, rank), &requirements);
    });
    for (const int rank : {1, 0}) {
      RequireError(COTERIE_CODE_NOT_FOUND, {}, [&] {
        client::Clique_FindDeviceCommunicator({.clique = clique.get(),
                                               .rank = rank,
                                               .requirements = &requirements});
      });
      client::Clique_AddDeviceCommunicator(
          {.clique = clique.get(), .device_communicator = made[rank].get()});
    }
  }
  EXPECT_TRUE(log.entries.empty());

  clique.reset();
  ASSERT_EQ(log.entries.size(), 6U);
  auto entry = log.entries.begin();
  for (const int rank : {0, 1}) {
    for (const int count : {1, 9, 10}) {
      EXPECT_PRED_FORMAT2(testing::IsSubstring,
                          Cat("{rank=", rank, "; lsa_barrier_count=", count),
                          *entry++);
    }
  }
}

class OneRank : public testing::Test {
 protected:
  const client::Client client_ = HostClient();
  const client::Clique clique_ = client::MakeClique(client_, 1);
  const client::Communicator communicator_ =
      client::GetCommunicator(clique_, 0);
  int32_t value_ = 0;
};

TEST_F(OneRank, AnAllocationNeedsASizeAndADevice) {
  const auto allocate = [&](size_t size, int32_t device_ordinal) {
    client::Allocation_Create({.client = client_.get(),
                               .size = size,
                               .device_ordinal = device_ordinal});
  };
  RequireError(kInvalid, {"size"}, [&] { allocate(0, 0); });
  EXPECT_THROW(allocate(SIZE_MAX, 0), client::Error);
  RequireError(kInvalid, {"device_ordinal"}, [&] { allocate(1, 1); });
}

TEST_F(OneRank, ARangeIsUnderATebibyte) {
  RequireError(kInvalid, {"size"},
               [&] { Register(communicator_, {&value_, size_t{1} << 40}); });
}

TEST_F(OneRank, RequirementsAreAStructWithASize) {
  RequireError(kInvalid, {"requirements"},
               [&] { Create(communicator_, nullptr); });
  const Coterie_DeviceRequirements unsized = {.lsa_barrier_count = 1};
  RequireError(kInvalid, {"struct_size"},
               [&] { Create(communicator_, &unsized); });
  RequireError(kInvalid, {"requirements"}, [&] {
    client::Clique_FindDeviceCommunicator({.clique = clique_.get()});
  });
  const Coterie_DeviceRequirements most = Barriers(65536);
  EXPECT_EQ(ArgumentOf(Create(communicator_, &most)).barrier_count, 65536);
}

TEST_F(OneRank, ListsAndNeedsAreChecked) {
  RequireError(kInvalid, {"need"},
               [] { client::MultimemRegistry_Create({.need = 3}); });
  RequireError(kInvalid, {"parameters"}, [&] {
    client::KernelMetadata_Create(
        {.communicator = communicator_.get(), .num_parameters = 1});
  });
}

TEST_F(OneRank, AGroupCannotHoldARegistration) {
  client::Communicator_BeginGroup({.communicator = communicator_.get()});
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"group"},
               [&] { Register(communicator_, {&value_, sizeof value_}); });
  client::Communicator_EndGroup({.communicator = communicator_.get()});
  EXPECT_NE(Register(communicator_, {&value_, sizeof value_}), nullptr);
}

}  // namespace
}  // namespace coterie::test
