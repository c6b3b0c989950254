// Keys, and the ways to say which ranks are local.
#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/abi/host_clique.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

struct Key {
  std::vector<int64_t> devices;
  int64_t communication_id = 0;
  std::vector<uint64_t> incarnations;
};

class CliqueTest : public testing::Test {
 protected:
  client::Clique Create(const Key& key,
                        const std::vector<int32_t>& local_ranks = {}) {
    const Coterie_CliqueKey plain = {
        .struct_size = Coterie_CliqueKey_STRUCT_SIZE,
        .num_devices = key.devices.size(),
        .devices = key.devices.data(),
        .communication_id = key.communication_id,
        .incarnations = key.incarnations.data(),
        .num_incarnations = key.incarnations.size()};
    return Create({.key = &plain,
                   .local_ranks = local_ranks.data(),
                   .num_local_ranks = local_ranks.size()});
  }

  client::Clique Create(Coterie_Clique_Create_Args args) {
    args.client = client_.get();
    return client::Clique(client::Clique_Create(args).clique);
  }

  void Refuses(const std::string& field, Coterie_Clique_Create_Args args,
               Location location = Location::current()) {
    RequireError(
        COTERIE_CODE_INVALID_ARGUMENT, {field}, [&] { Create(args); },
        location);
  }

  client::Client client_ = HostClient();
};

template <typename T>
std::vector<T> ToVector(const T* data, size_t size) {
  return {data, data + size};
}

TEST_F(CliqueTest, FillsInDefaults) {
  const client::Clique clique = client::MakeClique(client_, 3);
  const auto info = client::Clique_GetInfo({.clique = clique.get()});
  EXPECT_EQ(ToVector(info.key->devices, info.key->num_devices),
            (std::vector<int64_t>{0, 1, 2}));
  EXPECT_EQ(ToVector(info.local_ranks, info.num_local_ranks),
            (std::vector<int32_t>{0, 1, 2}));
  ASSERT_EQ(info.num_paths, 1);
  EXPECT_STREQ(info.paths->name, "host");
  EXPECT_TRUE(info.paths->is_available);
}

TEST_F(CliqueTest, KeepsItsOwnCopyOfTheKey) {
  const client::Clique clique = Create({{70, -5}, 42, {9, 3}}, {1, 0});
  const auto info = client::Clique_GetInfo({.clique = clique.get()});
  EXPECT_EQ(ToVector(info.key->devices, info.key->num_devices),
            (std::vector<int64_t>{70, -5}));
  EXPECT_EQ(info.key->communication_id, 42);
  EXPECT_EQ(ToVector(info.key->incarnations, info.key->num_incarnations),
            (std::vector<uint64_t>{3, 9}));
  EXPECT_EQ(ToVector(info.local_ranks, info.num_local_ranks),
            (std::vector<int32_t>{0, 1}));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "70", info.debug_string);
}

TEST_F(CliqueTest, IncarnationsMayComeInAnyOrder) {
  const std::array<Key, 2> keys = {Key{{0, 1}, 0, {7, 8}},
                                   Key{{0, 1}, 0, {8, 7, 8}}};
  InParallel(2,
             [&](int rank) { RequireSums(Create(keys[rank], {rank}), rank); });
}

TEST_F(CliqueTest, KeysThatDifferInAnyFieldDoNotMeet) {
  const std::array<Key, 5> keys = {Key{{0, 1}}, Key{{1, 0}}, Key{{0, 2}},
                                   Key{{0, 1}, 1}, Key{{0, 1}, 0, {1}}};
  InParallel(2 * keys.size(), [&](int thread) {
    const int key = thread / 2;
    const int rank = thread % 2;
    int32_t sum = 1 << key;
    StartSum(client::GetCommunicator(Create(keys[key], {rank}), rank), &sum);
    EXPECT_EQ(sum, 2 << key);
  });
}

TEST_F(CliqueTest, AKeyCanBeUsedAgainWhileItsCliqueLives) {
  InParallel(2, [&](int rank) {
    std::array<client::Clique, 20> cliques;
    for (client::Clique& clique : cliques) clique = Create({{0, 1}}, {rank});
    for (const client::Clique& clique : cliques) RequireSums(clique, rank);
  });
}

TEST_F(CliqueTest, CallsMaySpeakForAnyShareOfTheRanks) {
  const std::array<std::vector<int32_t>, 2> shares = {{{3, 0, 2}, {1}}};
  std::array<client::Clique, 2> cliques;
  InParallel(2, [&](int i) { cliques[i] = Create({{0, 1, 2, 3}}, shares[i]); });
  InParallel(4,
             [&](int rank) { RequireSums(cliques[rank == 1 ? 1 : 0], rank); });
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"rank"},
               [&] { client::GetCommunicator(cliques[0], 1); });
}

TEST_F(CliqueTest, HostTakesUpTo64RanksOnAMachine) {
  const client::Clique clique = client::MakeClique(client_, 64);
  InParallel(64, [&](int rank) {
    int32_t sum = rank;
    StartSum(client::GetCommunicator(clique, rank), &sum);
    EXPECT_EQ(sum, 63 * 64 / 2);
  });
  RequireError(COTERIE_CODE_INVALID_ARGUMENT,
               {"at most 64 ranks on one machine"},
               [&] { client::MakeClique(client_, 65); });
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"1 to 4096 ranks"},
               [&] { client::MakeClique(client_, 4097); });
}

TEST_F(CliqueTest, RefusesBadKeys) {
  const auto refuses = [&](const char* field, Coterie_CliqueKey key,
                           Location location = Location::current()) {
    key.struct_size = Coterie_CliqueKey_STRUCT_SIZE;
    Refuses(field, {.key = &key}, location);
  };
  const std::array<int64_t, 2> twice = {4, 4};
  refuses("num_devices", {.num_devices = 0});
  refuses("num_devices", {.num_devices = SIZE_MAX});
  refuses("devices", {.num_devices = 2, .devices = twice.data()});
  refuses("incarnations", {.num_devices = 2, .num_incarnations = 1});

  const Coterie_CliqueKey short_key = {
      .struct_size = Coterie_CliqueKey_STRUCT_SIZE - 1, .num_devices = 2};
  Refuses("struct_size", {.key = &short_key});
  Refuses("key", {.key = nullptr});
}

TEST_F(CliqueTest, RefusesBadLocalRanks) {
  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = 2};
  Refuses("local_ranks", {.key = &key, .num_local_ranks = 1});
  for (const std::array<int32_t, 2> bad :
       {std::array{0, -1}, std::array{0, 2}, std::array{1, 1}}) {
    Refuses("local_ranks",
            {.key = &key, .local_ranks = bad.data(), .num_local_ranks = 2});
    Refuses("device_ordinal", {.key = &key, .device_ordinals = bad.data()});
  }
  RequireCliqueOf({&client_, &client_});
}

}  // namespace
}  // namespace coterie::test
