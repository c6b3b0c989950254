// coterie/coterie.hpp: its spans, its calls on them, its errors and its
// handles.
#include <gtest/gtest.h>

#include <array>
#include <chrono>
#include <complex>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <stdexcept>
#include <type_traits>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"

namespace coterie::test {
namespace {

struct Half {
  uint16_t bits;
};

}  // namespace
}  // namespace coterie::test

template <>
inline constexpr Coterie_ElementType
    coterie::client::kElementType<coterie::test::Half> = COTERIE_TYPE_F16;

namespace coterie::test {
namespace {

using Ints = std::vector<int32_t>;

// A call may not write to const elements, or outlive a temporary container.
static_assert(std::is_convertible_v<Ints&, client::Span>);
static_assert(std::is_convertible_v<const Ints&, client::ConstSpan>);
static_assert(std::is_convertible_v<std::span<float>, client::Span>);
static_assert(std::is_convertible_v<client::Span, client::ConstSpan>);
static_assert(!std::is_convertible_v<const Ints&, client::Span>);
static_assert(!std::is_convertible_v<client::ConstSpan, client::Span>);
static_assert(!std::is_convertible_v<Ints, client::ConstSpan>);
static_assert(!std::is_convertible_v<std::array<int, 2>, client::ConstSpan>);

class CppHeader : public testing::Test {
 protected:
  static constexpr int kNumRanks = 3;

  void OnEachRank(
      const std::function<void(const client::Communicator&, int)>& body) {
    InParallel(kNumRanks, [&](int rank) {
      body(client::GetCommunicator(clique_, rank), rank);
    });
  }

  static client::Error ErrorOf(const std::function<void()>& call) {
    try {
      call();
    } catch (const client::Error& error) {
      return error;
    }
    return {COTERIE_CODE_OK, "the call succeeded"};
  }

  // The least of 1, -1 and -3 tells signed types from unsigned, and floats from
  // integers. The second element shows the width.
  template <typename T>
  void ExpectMinimumOfType() {
    OnEachRank([](const client::Communicator& communicator, int rank) {
      T values[] = {static_cast<T>(1 - 2 * rank), static_cast<T>(9 - rank)};
      client::AllReduce(communicator, values, values, COTERIE_REDUCTION_MIN);
      EXPECT_EQ(values[0], static_cast<T>(std::is_signed_v<T> ? -3 : 1));
      EXPECT_EQ(values[1], static_cast<T>(7));
    });
  }

  client::Client client_ = HostClient();
  client::Clique clique_ = client::MakeClique(client_, kNumRanks);
};

TEST_F(CppHeader, SpansKnowTheirElementType) {
  [&]<typename... T>(T...) { (ExpectMinimumOfType<T>(), ...); }(
      int8_t{}, uint8_t{}, int16_t{}, uint16_t{}, int32_t{}, uint32_t{},
      int64_t{}, uint64_t{}, float{}, double{});
  EXPECT_EQ(client::kElementType<bool>, COTERIE_TYPE_BOOL);
  EXPECT_EQ(client::kElementType<char>, COTERIE_TYPE_U8);
  EXPECT_EQ(client::kElementType<std::byte>, COTERIE_TYPE_U8);
  EXPECT_EQ(client::kElementType<std::complex<float>>, COTERIE_TYPE_C64);
  EXPECT_EQ(client::kElementType<std::complex<double>>, COTERIE_TYPE_C128);
}

TEST_F(CppHeader, TakesTypesOfTheCallersOwn) {
  OnEachRank([](const client::Communicator& communicator, int /*rank*/) {
    const Half one[] = {{0x3c00}};
    uint16_t three = 0;
    client::AllReduce(communicator, one, {&three, 1, COTERIE_TYPE_F16, 2});
    EXPECT_EQ(three, 0x4200);
  });
}

TEST_F(CppHeader, CutsSpansIntoBlocks) {
  OnEachRank([](const client::Communicator& communicator, int rank) {
    const Ints pair = {rank, 10 + rank};
    Ints all(6), own(2), turned(6);
    client::AllGather(communicator, pair, all);
    EXPECT_EQ(all, (Ints{0, 10, 1, 11, 2, 12}));
    client::ReduceScatter(communicator, all, own, COTERIE_REDUCTION_PRODUCT);
    EXPECT_EQ(own,
              (Ints{pair[0] * pair[0] * pair[0], pair[1] * pair[1] * pair[1]}));
    for (int32_t& value : all) value += 100 * rank;
    client::AllToAll(communicator, all, turned);
    EXPECT_EQ(turned, (Ints{rank, 10 + rank, 100 + rank, 110 + rank, 200 + rank,
                            210 + rank}));
  });
}

TEST_F(CppHeader, NeedsTheRootsSpanOnlyOnTheRoot) {
  OnEachRank([](const client::Communicator& communicator, int rank) {
    const int root = 1;
    const auto if_root = [&](Ints& values) {
      return rank == root ? client::Span(values) : client::Span();
    };
    const Ints pair = {rank, 10 + rank};
    Ints largest(2), all(6), out(2);
    client::Reduce(communicator, pair, if_root(largest), root,
                   COTERIE_REDUCTION_MAX);
    client::Broadcast(communicator, if_root(largest), out, root);
    EXPECT_EQ(out, (Ints{2, 12}));
    client::Gather(communicator, pair, if_root(all), root);
    EXPECT_EQ(all, rank == root ? (Ints{0, 10, 1, 11, 2, 12}) : Ints(6));
    client::Scatter(communicator, if_root(all), out, root);
    EXPECT_EQ(out, pair);
  });
}

TEST_F(CppHeader, RefusesSpansThatDoNotFit) {
  const auto first = client::GetCommunicator(clique_, 0);
  Ints two(2), three(3), seven(7), more(7);
  std::vector<float> floats(2);
  const std::function<void()> mistakes[] = {
      [&] { client::AllReduce(first, two, floats); },
      [&] { client::AllReduce(first, two, three); },
      [&] { client::Reduce(first, two, three, 0); },
      [&] { client::Broadcast(first, three, two, 0); },
      [&] { client::AllGather(first, two, seven); },
      [&] { client::ReduceScatter(first, seven, two); },
      [&] { client::AllToAll(first, seven, more); },
      [&] { client::AllToAll(first, three, seven); },
      [&] { client::Gather(first, two, seven, 0); },
      [&] { client::Scatter(first, seven, two, 0); },
      [&] { client::GetCommunicator(clique_); },
  };
  for (const auto& mistake : mistakes) {
    EXPECT_EQ(ErrorOf(mistake).code(), COTERIE_CODE_INVALID_ARGUMENT)
        << "mistake " << &mistake - mistakes;
  }
  client::CheckHealth(clique_);
}

TEST_F(CppHeader, LaunchesOnAStreamAndGivesAnEvent) {
  std::array<client::Stream, kNumRanks> streams;
  std::array<client::Event, kNumRanks> events;
  Ints values = {1, 2, 3};
  for (int rank = 0; rank < kNumRanks; ++rank) {
    if (rank == 1) {
      const auto wait = [&] {
        client::Await(events[0], std::chrono::milliseconds(1));
      };
      EXPECT_EQ(ErrorOf(wait).code(), COTERIE_CODE_DEADLINE_EXCEEDED);
    }
    streams[rank] = client::MakeStream(client_);
    const client::Span own(&values[rank], 1);
    client::AllReduce(client::GetCommunicator(clique_, rank), own, own,
                      COTERIE_REDUCTION_SUM, {streams[rank], &events[rank]});
  }
  client::Await(events[0]);
  client::Synchronize(streams[1]);
  client::Await(events[2]);
  EXPECT_EQ(values, (Ints{6, 6, 6}));
}

TEST_F(CppHeader, GroupsCallsAndDropsThemAtAnException) {
  OnEachRank([&](const client::Communicator& communicator, int rank) {
    const auto stream = client::MakeStream(client_);
    const int next = (rank + 1) % kNumRanks, previous = (rank + 2) % kNumRanks;
    const Ints dropped = {-1}, sent = {rank};
    Ints received = {-2};
    const auto abandoned = [&] {
      client::Send(communicator, dropped, next, stream);
      throw std::logic_error("a change of mind");
    };
    EXPECT_THROW(client::Group(communicator, abandoned), std::logic_error);

    client::Event done;
    const auto exchange = [&] {
      client::Send(communicator, sent, next, stream);
      client::Recv(communicator, received, previous, stream);
    };
    client::Group(communicator, exchange, &done);
    client::Await(done);
    EXPECT_EQ(received, Ints{previous});
  });
}

TEST_F(CppHeader, ReachesThePeersMemory) {
  OnEachRank([&](const client::Communicator& communicator, int rank) {
    const auto buffer = client::MakeAllocation(client_, sizeof(int));
    const auto memory = client::MakeSymmetricMemory(communicator, buffer.range);
    *client::PeerPointer<int>(memory, (rank + 1) % kNumRanks) = rank;
    client::Barrier(communicator);
    EXPECT_EQ(*buffer.data<int>(), (rank + 2) % kNumRanks);
    for (const int absent : {-1, kNumRanks}) {
      EXPECT_EQ(
          ErrorOf([&] { client::PeerPointer<int>(memory, absent); }).code(),
          COTERIE_CODE_INVALID_ARGUMENT);
    }
  });
}

TEST_F(CppHeader, AnErrorNamesTheRankWhoseHandlesLeftTheirScope) {
  InParallel(kNumRanks, [&](int rank) {
    const auto clique = client::MakeClique(client_, kNumRanks, {rank}, 1);
    const auto communicator = client::GetCommunicator(clique);
    if (rank == 1) return;
    const client::Error error = ErrorOf([&] { client::Barrier(communicator); });
    EXPECT_EQ(error.code(), COTERIE_CODE_UNAVAILABLE) << error.what();
    EXPECT_EQ(error.ranks_at_fault(), Ints{1});
    EXPECT_EQ(error.devices_at_fault(), std::vector<int64_t>{1});

    const auto survivors = client::Regroup(clique, error.ranks_at_fault());
    const auto info = client::GetInfo(client::GetCommunicator(survivors));
    EXPECT_EQ(info.num_ranks, 2);
    EXPECT_EQ(info.rank, rank / 2);
  });
}

TEST_F(CppHeader, CheckHealthThrowsACancellation) {
  client::Cancel(clique_);
  EXPECT_EQ(ErrorOf([&] { client::CheckHealth(clique_); }).code(),
            COTERIE_CODE_CANCELLED);
}

}  // namespace
}  // namespace coterie::test
