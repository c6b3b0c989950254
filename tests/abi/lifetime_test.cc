// Handles outlive each other, their thread, a fork and `main`.
#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <cstdlib>
#include <functional>
#include <future>
#include <thread>

#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/require.h"
#include "tests/support/target.h"

namespace coterie::test {
namespace {

// One handle of each kind, for a rank 0 whose sum is waiting for rank 1.
struct PendingSum {
  PendingSum() {
    Coterie_Event* started = nullptr;
    StartSum(communicator, &value, {.stream = stream.get(), .event = &started});
    event.reset(started);
    const auto signal = [](Coterie_Error* error, void* promise) {
      // The promise is moved out first, as its owner may go once it is set.
      std::promise<bool> own =
          std::move(*static_cast<std::promise<bool>*>(promise));
      client::Error_Destroy({.error = error});
      own.set_value(error == nullptr);
    };
    client::Event_OnReady(
        {.event = started, .callback = signal, .user_arg = &finished});
  }

  void Complete() {
    int32_t other_value = 2;
    StartSum(other_rank, &other_value);
    EXPECT_EQ(other_value, 3);
    EXPECT_TRUE(succeeded.get());
    EXPECT_EQ(value, 3);
  }

  std::array<std::function<void()>, 5> Destroyers() {
    return {[&] { client.reset(); }, [&] { clique.reset(); },
            [&] { communicator.reset(); }, [&] { stream.reset(); },
            [&] { event.reset(); }};
  }

  int32_t value = 1;
  std::promise<bool> finished;
  std::future<bool> succeeded = finished.get_future();
  client::Client client = HostClient();
  client::Clique clique = client::MakeClique(client, 2);
  client::Communicator communicator = client::GetCommunicator(clique, 0);
  client::Communicator other_rank = client::GetCommunicator(clique, 1);
  client::Stream stream = client::MakeStream(client);
  client::Event event;
};

TEST(Handles, MayBeDestroyedInAnyOrderWithWorkInFlight) {
  std::array order = {0, 1, 2, 3, 4};
  do {
    PendingSum sum;
    for (const int index : order) sum.Destroyers()[index]();
    sum.Complete();
  } while (std::ranges::next_permutation(order).found);
}

TEST(Handles, MayBeDestroyedInAnyOrderAfterwards) {
  std::array order = {0, 1, 2, 3, 4};
  do {
    PendingSum sum;
    sum.Complete();
    sum.other_rank.reset();
    for (const int index : order) {
      if (sum.event) client::Event_Await({.event = sum.event.get()});
      if (sum.clique) client::Clique_CheckHealth({.clique = sum.clique.get()});
      sum.Destroyers()[index]();
    }
  } while (std::ranges::next_permutation(order).found);
}

TEST(Handles, MayBeDestroyedAllAtOnceFromOtherThreads) {
  for (int round = 0; round < 20; ++round) {
    PendingSum sum;
    const auto destroyers = sum.Destroyers();
    InParallel(destroyers.size(), [&](int index) { destroyers[index](); });
    sum.Complete();
  }
}

TEST(Handles, MayBeDestroyedByACallback) {
  PendingSum sum;
  struct Cleanup {
    PendingSum& sum;
    std::promise<void> done;
  } cleanup = {sum};
  std::future<void> done = cleanup.done.get_future();
  const auto destroy_all = [](Coterie_Error* /*error*/, void* user_arg) {
    Cleanup own = std::move(*static_cast<Cleanup*>(user_arg));
    for (const auto& destroy : own.sum.Destroyers()) destroy();
    own.done.set_value();
  };
  client::Event_OnReady({.event = sum.event.get(),
                         .callback = destroy_all,
                         .user_arg = &cleanup});
  sum.Complete();
  done.get();
}

[[noreturn]] void MisuseInheritedHandles(PendingSum& sum) {
  const auto refused = [](const std::function<void()>& call,
                          Location location = Location::current()) {
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"fork"}, call, location);
  };
  refused([&] { client::MakeClique(sum.client, 1); });
  refused([&] { client::Client_Cancel({.client = sum.client.get()}); });
  refused([&] { client::Clique_Cancel({.clique = sum.clique.get()}); });
  refused([&] { StartSum(sum.other_rank, &sum.value); });
  refused([&] { client::Stream_Synchronize({.stream = sum.stream.get()}); });
  refused([&] { client::Event_Await({.event = sum.event.get()}); });
  for (const auto& destroy : sum.Destroyers()) destroy();
  // ThreadSanitizer forbids new threads in the child of a threaded process.
  if (!kSanitized) RequireSums(client::MakeClique(HostClient(), 1), 0);
  std::_Exit(0);
}

TEST(HandlesDeathTest, AForkedChildCannotUseOrHarmThem) {
  GTEST_FLAG_SET(death_test_style, "fast");  // A plain fork.
  PendingSum sum;
  EXPECT_EXIT(MisuseInheritedHandles(sum), testing::ExitedWithCode(0), "");
  sum.Complete();
}

TEST(HandlesDeathTest, AProcessMayExitWithWorkInFlight) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");  // A new process.
  const auto exit_now = [] {
    const PendingSum sum;
    std::exit(7);
  };
  EXPECT_EXIT(exit_now(), testing::ExitedWithCode(7), "");
}

}  // namespace
}  // namespace coterie::test
