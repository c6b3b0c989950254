// A Network, between two ranks of this process on loopback.
#include "runtime/backends/cpu/net/network.h"

#include <gtest/gtest.h>
#include <sys/resource.h>

#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "runtime/base/blame.h"
#include "tests/support/eventually.h"

namespace coterie::cpu::net {
namespace {

class NetworkPair : public testing::Test {
 protected:
  static constexpr Secret kSecret = {1, 2};

  void SetUp() override {
    if (COTERIE_FINDS_RACES)
      GTEST_SKIP() << "ThreadSanitizer cannot see how UCX synchronizes";
    for (int rank = 0; rank < 2; ++rank) {
      auto opened = Network::Open("", "lo", rank, 2, bell_, bell_, nullptr);
      ASSERT_TRUE(opened.ok()) << opened.status();
      ranks_[rank] = *opened;
      addresses_.push_back(ranks_[rank]->messaging().address());
    }
  }

  void Start(const Secret& second_secret) {
    ranks_[0]->Start(
        std::make_shared<Directory>(Directory{kSecret, addresses_}));
    ranks_[1]->Start(
        std::make_shared<Directory>(Directory{second_secret, addresses_}));
  }

  bool TrySend(int from, size_t size) {
    Frame* frame =
        ranks_[from]->TryReserve(1 - from, Channel::kTransfers, size);
    if (frame == nullptr) return false;
    std::fill_n(frame->payload(), size, std::byte{7});
    ranks_[from]->Send(*frame, {size});
    return true;
  }

  bool TryReceive(int to) {
    return ranks_[to]->TryReceive(
        1 - to, Channel::kTransfers, [](const Message& message) {
          EXPECT_EQ(message.payload.size, message.signature.count);
          EXPECT_EQ(message.payload.data[0], std::byte{7});
        });
  }

  bool PollUntil(absl::FunctionRef<bool()> is_done,
                 Duration limit = std::chrono::seconds(20)) {
    for (const Deadline deadline(limit); !deadline.HasPassed();) {
      for (const auto& rank : ranks_) rank->Poll();
      if (is_done()) return true;
      std::this_thread::sleep_for(std::chrono::microseconds(100));
    }
    return false;
  }

  Doorbell bell_;
  std::vector<std::string> addresses_;
  std::shared_ptr<Network> ranks_[2];
};

TEST_F(NetworkPair, CreditHoldsASenderBackUntilItsFramesAreConsumed) {
  Start(kSecret);
  const size_t piece = ranks_[0]->piece_size();
  // No data goes before the peer has answered.
  EXPECT_FALSE(TrySend(0, piece));
  ASSERT_TRUE(PollUntil([&] { return ranks_[0]->HasHeardFrom(1); }));
  int num_sent = 0;
  while (TrySend(0, piece)) ++num_sent;
  EXPECT_EQ(num_sent, 8);
  ASSERT_TRUE(PollUntil([&] { return !ranks_[0]->is_sending(); }));
  EXPECT_FALSE(TrySend(0, 1));
  for (int i = 0; i < num_sent; ++i)
    ASSERT_TRUE(PollUntil([&] { return TryReceive(1); }));
  EXPECT_TRUE(PollUntil([&] { return TrySend(0, piece); }));
}

// Rank 1 is polled no more, as if the link had been cut in mid-transfer.
TEST_F(NetworkPair, APingIsUnansweredEvenIfDataHasComeSince) {
  Start(kSecret);
  ASSERT_TRUE(PollUntil([&] { return TrySend(1, 100); }));
  ASSERT_TRUE(PollUntil([&] { return TryReceive(0); }));
  PollUntil([] { return false; }, std::chrono::milliseconds(50));
  ranks_[0]->Ping(/*asks_all=*/true);
  ASSERT_TRUE(TrySend(1, 100));
  test::Eventually([&] {
    ranks_[0]->Poll();
    return TryReceive(0);
  });
  EXPECT_EQ(ranks_[0]->FindUnanswered(Duration::zero()), std::vector<int>());
  ranks_[0]->Ping(/*asks_all=*/true);
  EXPECT_EQ(ranks_[0]->FindUnanswered(Duration::zero()), std::vector{1});
}

TEST_F(NetworkPair, AConnectionThatCannotBeMadeTakesNoDataAndShowsNoDeath) {
  Start(kSecret);
  ranks_[1]->Leave(Duration::zero(), [] { return false; });
  EXPECT_FALSE(TrySend(0, 100));
  ASSERT_TRUE(PollUntil([&] { return ranks_[0]->HasEnded(1); }));
  EXPECT_FALSE(TrySend(0, 100));
  EXPECT_TRUE(ranks_[0]->TakeNews().losses.empty());
  EXPECT_EQ(ranks_[0]->FindUnreached(), std::vector{1});
}

TEST_F(NetworkPair, ARankWithoutDescriptorsBlamesItself) {
  Start(kSecret);
  rlimit usual = {};
  ASSERT_EQ(getrlimit(RLIMIT_NOFILE, &usual), 0);
  const rlimit none = {0, usual.rlim_max};
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &none), 0);
  ranks_[1]->Connect(0);
  ASSERT_EQ(setrlimit(RLIMIT_NOFILE, &usual), 0);
  const absl::Status error = ranks_[1]->TakeNews().error;
  EXPECT_TRUE(absl::IsResourceExhausted(error)) << error;
  EXPECT_EQ(RanksAtFault(error), std::vector{1});
}

TEST_F(NetworkPair, ARankWithAnotherSecretGetsNoAnswerAndDeliversNothing) {
  Start({kSecret[0], kSecret[1] + 1});
  ranks_[1]->Announce("bad news");
  ranks_[1]->Connect(0);
  EXPECT_FALSE(PollUntil(
      [&] {
        return ranks_[0]->has_news() || ranks_[0]->HasHeardFrom(1) ||
               ranks_[1]->HasHeardFrom(0);
      },
      std::chrono::milliseconds(500)));
  // Nor does the end of that connection count as the death of a rank.
  ranks_[1]->Leave(Duration::zero(), [] { return false; });
  EXPECT_FALSE(PollUntil([&] { return ranks_[0]->has_news(); },
                         std::chrono::milliseconds(100)));
}

}  // namespace
}  // namespace coterie::cpu::net
