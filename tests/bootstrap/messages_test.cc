// The encoding of store values, and its behaviour on bytes that no rank wrote.
#include "runtime/bootstrap/messages.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <string>
#include <vector>

#include "runtime/base/blame.h"
#include "runtime/bootstrap/contribution.h"
#include "runtime/bootstrap/protocol.h"
#include "tests/support/wire_bytes.h"

namespace coterie {
namespace {

constexpr int64_t kHeaderMagic = 0x45495245544f43;

std::string Words(std::initializer_list<int64_t> words) {
  return {reinterpret_cast<const char*>(words.begin()),
          words.size() * sizeof(int64_t)};
}

std::vector<Contribution> TwoContributions() {
  return {{{0, 3}, absl::OkStatus(), std::string("\0\xff", 2), "caf\xe9"},
          {{1, 4}, Blame(absl::AbortedError("not UTF-8: \xc3"), {2}), "", ""}};
}

TEST(Contributions, KeepBytesThatAreNotUtf8) {
  const std::vector<Contribution> sent = TwoContributions();
  const Contributions read =
      ParseContributions(SerializeContributions(sent), 5);
  ASSERT_TRUE(read.ok()) << read.status();
  ASSERT_EQ(read->size(), sent.size());
  for (size_t i = 0; i < sent.size(); ++i) {
    EXPECT_EQ(read->at(i).ranks, sent[i].ranks);
    EXPECT_EQ(read->at(i).status, sent[i].status);
    EXPECT_EQ(read->at(i).payload, sent[i].payload);
    EXPECT_EQ(read->at(i).phase, sent[i].phase);
  }
  const absl::Status error = sent[1].status;
  EXPECT_EQ(ParseContributions(SerializeContributions(error), 5).status(),
            error);
}

TEST(Contributions, StoreWhatNeighboursShareOnlyOnce) {
  const std::string shared(1000, 's');
  const std::vector<std::string> payloads = {shared + "a", shared + "b", shared,
                                             shared,       "",           "c"};
  std::vector<Contribution> sent;
  sent.reserve(payloads.size());
  for (const std::string& payload : payloads)
    sent.push_back({{static_cast<int>(sent.size())}, {}, payload});
  const std::string value = SerializeContributions(sent);
  EXPECT_LT(value.size(), 2 * shared.size());
  const Contributions read = ParseContributions(value, 6);
  ASSERT_TRUE(read.ok()) << read.status();
  EXPECT_TRUE(std::ranges::equal(*read, payloads, {}, &Contribution::payload));
}

TEST(Contributions, ASharedPrefixThatIsTooLongOrTooOftenUsedIsDamage) {
  constexpr int kNumRanks = 100;
  constexpr uint32_t kSize = 1 << 20;
  const auto parse = [](int num_entries, uint32_t shared_size) {
    messages::Contributions message;
    message.mutable_status()->set_code(0);
    for (int rank = 0; rank < num_entries; ++rank) {
      messages::Contribution& entry = *message.add_contributions();
      entry.add_ranks(rank);
      if (rank == 0) entry.set_payload(std::string(kSize, 'x'));
      if (rank > 0) entry.set_shared_prefix_size(shared_size);
    }
    return ParseContributions(Words({kHeaderMagic, ProtocolVersion(), 1, 0}) +
                                  message.SerializeAsString(),
                              kNumRanks)
        .status();
  };
  EXPECT_TRUE(parse(2, kSize).ok());
  EXPECT_TRUE(absl::IsDataLoss(parse(2, kSize + 1)));
  EXPECT_TRUE(absl::IsDataLoss(parse(kNumRanks, kSize)));
}

TEST(Contributions, EveryTruncationIsDamage) {
  const std::string value = SerializeContributions(TwoContributions());
  for (size_t size = 0; size < value.size(); ++size) {
    EXPECT_TRUE(
        absl::IsDataLoss(ParseContributions(value.substr(0, size), 5).status()))
        << size;
  }
}

TEST(Contributions, RanksThatCouldIndexOutOfBoundsAreDamage) {
  for (const std::vector<int>& ranks :
       {std::vector{5}, {-1}, {2, 2}, {3, 1}, {}}) {
    for (const size_t member : {0, 1}) {
      std::vector<Contribution> sent = TwoContributions();
      sent[member].ranks = ranks;
      EXPECT_TRUE(absl::IsDataLoss(
          ParseContributions(SerializeContributions(sent), 5).status()));
    }
  }
  const absl::Status blames_a_stranger = Blame(absl::AbortedError("why"), {5});
  EXPECT_TRUE(absl::IsDataLoss(
      ParseContributions(SerializeContributions(blames_a_stranger), 5)
          .status()));
}

// Every release reads and writes these words, so this test must never change.
TEST(Contributions, TheVersionHeaderIsAsInTheFirstRelease) {
  EXPECT_TRUE(
      SerializeContributions(TwoContributions())
          .starts_with(Words({kHeaderMagic, ProtocolVersion(), 2, 0, 3})));

  const Contributions read =
      ParseContributions(Words({kHeaderMagic, 1, 2, 1, 4}) + "anything", 5);
  ASSERT_TRUE(read.ok()) << read.status();
  EXPECT_EQ(read->at(0).ranks, std::vector({1, 4}));
  EXPECT_TRUE(absl::IsFailedPrecondition(read->at(0).status));
  EXPECT_TRUE(std::string(read->at(0).status.message()).ends_with(" and 1"));
}

TEST(Contributions, AHugeLengthIsDamage) {
  const std::string header = Words({kHeaderMagic, ProtocolVersion(), 1, 0});
  for (const std::string& value :
       {Words({kHeaderMagic, ProtocolVersion(), INT64_MAX, 0}),
        header + "\x0a" + test::Varint(INT32_MAX) + "x",
        header + test::BytesField(1, "\x0a" + test::Varint(1 << 30) + "x")})
    EXPECT_TRUE(absl::IsDataLoss(ParseContributions(value, 5).status()));
}

TEST(Messages, ManyTinyEntriesAreRefusedBeforeTheyAreBuilt) {
  messages::BytesList list;
  const std::string bytes = test::Repeat(test::BytesField(1, ""), 1000);
  EXPECT_FALSE(TryParseMessage(bytes, /*max_entries=*/5, list));
  EXPECT_EQ(list.items_size(), 0);
  EXPECT_TRUE(TryParseMessage(bytes, /*max_entries=*/1000, list));
}

TEST(Messages, AListOfAnotherSizeIsDamage) {
  const std::vector<std::string> items = {"", "b"};
  EXPECT_EQ(*ParseList(SerializeList(items), 2), items);
  for (const size_t size : {1, 3})
    EXPECT_TRUE(
        absl::IsDataLoss(ParseList(SerializeList(items), size).status()));
}

// A value with a wrong checksum reads as empty.
TEST(Messages, NoStoreValueParsesFromNothing) {
  EXPECT_FALSE(ParseMessage<messages::SizeAnnouncement>("").ok());
  EXPECT_FALSE(ParseMessage<messages::SizeObjection>("").ok());
  EXPECT_FALSE(ParseMessage<messages::SurvivorReport>("").ok());
  EXPECT_FALSE(ParseMessage<messages::Survivors>("").ok());
}

}  // namespace
}  // namespace coterie
