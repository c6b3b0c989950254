// The store that rank 0 of a launched job serves, on loopback.
#include "runtime/launcher/network_store.h"

#include <gtest/gtest.h>

#include <memory>
#include <string>
#include <vector>

#include "tests/support/eventually.h"

namespace coterie {
namespace {

class JobStore : public testing::Test {
 protected:
  static constexpr int kNumRanks = 3;

  void SetUp() override {
    if (COTERIE_FINDS_RACES)
      GTEST_SKIP() << "ThreadSanitizer cannot see how UCX synchronizes";
    for (int rank = 0; rank < kNumRanks; ++rank) {
      ranks_.push_back(NetworkStore::Open("", "lo", rank, kNumRanks).value());
      addresses_.push_back(ranks_.back()->address());
    }
  }
  void TearDown() override {
    for (const auto& rank : ranks_) rank->Close();
  }

  void Start(int rank) {
    ASSERT_TRUE(
        ranks_[rank]
            ->Start(absl::MakeSpan(addresses_).first(rank == 0 ? kNumRanks : 1))
            .ok());
  }

  std::vector<std::shared_ptr<NetworkStore>> ranks_;
  std::vector<std::string> addresses_;
};

TEST_F(JobStore, KeepsTheFirstValueUntilItIsForgotten) {
  for (int rank = 0; rank < kNumRanks; ++rank) Start(rank);
  EXPECT_EQ(ranks_[2]->TryGet("key").value(), std::nullopt);
  // A reply has four bytes besides its value, so the second fills exactly one
  // piece. The third needs more than a sender's credit.
  for (const size_t size : {0, (256 << 10) - 4, 5 << 20}) {
    std::string value(size, 'x');
    for (size_t i = 0; i < size; i += 1001) value[i] = static_cast<char>(i);
    EXPECT_TRUE(ranks_[1]->Put("key", value).ok());
    EXPECT_TRUE(ranks_[0]->Put("key", "later").ok());
    for (const auto& rank : ranks_)
      EXPECT_TRUE(rank->TryGet("key").value() == value);
    ranks_[2]->Forget("key");
    EXPECT_EQ(ranks_[1]->TryGet("key").value(), std::nullopt);
  }
}

TEST_F(JobStore, HasClientsUntilAllHaveClosed) {
  for (int rank = 0; rank < kNumRanks; ++rank) Start(rank);
  ranks_[1]->Close();
  EXPECT_TRUE(absl::IsUnavailable(ranks_[1]->Put("key", "value")));
  EXPECT_TRUE(ranks_[2]->Put("key", "value").ok());
  EXPECT_TRUE(ranks_[0]->has_clients());
  EXPECT_FALSE(ranks_[2]->has_clients());
  ranks_[2]->Close();
  test::Eventually([&] { return !ranks_[0]->has_clients(); });
}

TEST_F(JobStore, FailsRequestsOnceRank0HasClosed) {
  Start(0);
  Start(1);
  EXPECT_TRUE(ranks_[1]->Put("key", "value").ok());
  ranks_[0]->Close();
  Start(2);
  for (const int rank : {1, 2})
    EXPECT_TRUE(absl::IsUnavailable(ranks_[rank]->TryGet("key").status()));
}

}  // namespace
}  // namespace coterie
