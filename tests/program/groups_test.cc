#include <gtest/gtest.h>

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "tests/support/program_spec.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

using Groups = std::vector<std::vector<int64_t>>;
using Lists = std::vector<std::vector<uint32_t>>;

GroupingSpec CrossReplica(Lists lists) { return {std::move(lists)}; }
GroupingSpec CrossPartition(Lists lists) { return {std::move(lists), true}; }
GroupingSpec CrossBoth(Lists lists) { return {std::move(lists), true, false}; }
GroupingSpec Flattened(Lists lists) { return {std::move(lists), true, true}; }

client::Program ThreeByTwo(const GroupingSpec& groups) {
  return ProgramSpec{.num_replicas = 3,
                     .num_partitions = 2,
                     .devices = {10, 11, 20, 21, 30, 31},
                     .groupings = {groups}}
      .Build();
}

Coterie_Program_GetDeviceGroups_Args Describe(const GroupingSpec& groups) {
  const auto info =
      client::Program_GetDeviceGroups({.program = ThreeByTwo(groups).get()});
  client::Blob_Destroy({.blob = info.blob});
  return info;
}

void ExpectGroups(const GroupingSpec& groups, const Groups& expected,
                  bool is_degenerate = false) {
  EXPECT_EQ(client::GetDeviceGroups(ThreeByTwo(groups), 0), expected);
  EXPECT_EQ(Describe(groups).is_degenerate, is_degenerate);
}

void ExpectRefused(const GroupingSpec& groups,
                   const std::vector<std::string>& mentions) {
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, mentions,
               [&] { ThreeByTwo(groups); });
}

TEST(GroupModes, FollowFromTheChannelAndTheFlag) {
  EXPECT_EQ(Describe({}).mode, COTERIE_GROUP_CROSS_REPLICA);
  EXPECT_EQ(Describe({.use_global_device_ids = false}).mode,
            COTERIE_GROUP_CROSS_REPLICA);
  ExpectRefused({.use_global_device_ids = true}, {"needs a channel_id"});
  EXPECT_EQ(Describe(CrossPartition({})).mode, COTERIE_GROUP_CROSS_PARTITION);
  EXPECT_EQ(Describe(CrossBoth({})).mode,
            COTERIE_GROUP_CROSS_REPLICA_AND_PARTITION);
  EXPECT_EQ(Describe(Flattened({{0, 1, 2, 3, 4, 5}})).mode,
            COTERIE_GROUP_FLATTENED);
}

TEST(GroupModes, CrossReplica) {
  ExpectGroups(CrossReplica({}), {{10, 20, 30}, {11, 21, 31}});
  ExpectGroups(CrossReplica({{2, 0}, {1}}), {{30, 10}, {31, 11}, {20}, {21}});
}

TEST(GroupModes, CrossPartition) {
  ExpectGroups(CrossPartition({}), {{10, 11}, {20, 21}, {30, 31}});
  ExpectGroups(CrossPartition({{1, 0}}), {{11, 10}, {21, 20}, {31, 30}});
  ExpectGroups(CrossPartition({{0}, {1}}), {{10}, {20}, {30}, {11}, {21}, {31}},
               /*is_degenerate=*/true);
}

TEST(GroupModes, CrossReplicaAndPartition) {
  ExpectGroups(CrossBoth({}), {{10, 11, 20, 21, 30, 31}});
  ExpectGroups(CrossBoth({{2, 0}, {1}}), {{30, 31, 10, 11}, {20, 21}});
  ExpectGroups(CrossBoth({{0}, {1}, {2}}), {{10, 11}, {20, 21}, {30, 31}});
}

TEST(GroupModes, Flattened) {
  ExpectGroups(Flattened({{0, 3, 4}, {5, 2, 1}}), {{10, 21, 30}, {31, 20, 11}});
  ExpectRefused(Flattened({}), {"need replica groups"});
}

TEST(GroupModes, EveryIdIsListedOnce) {
  ExpectRefused(CrossReplica({{0, 1}}), {"device 30", "in no group"});
  ExpectRefused(CrossReplica({{0, 1}, {1, 2}}), {"device 20", "listed twice"});
  ExpectRefused(CrossReplica({{0, 3}}),
                {"device 10", "replica 3 is out of range"});
  ExpectRefused(CrossPartition({{2}}), {"partition 2 is out of range"});
  ExpectRefused(CrossReplica({{0, 1, 2}, {}}), {"empty"});
}

TEST(DeviceAssignment, CanBeReplacedOnLoading) {
  const std::string saved = client::SaveProgram(ThreeByTwo(CrossPartition({})));
  const auto load = [&](const std::vector<int64_t>& devices) {
    return client::Program(client::Program_Load({.data = saved.data(),
                                                 .size = saved.size(),
                                                 .devices = devices.data(),
                                                 .num_devices = devices.size()})
                               .program);
  };
  EXPECT_EQ(client::GetDeviceGroups(load({5, 4, 3, 2, 1, 0}), 0),
            (Groups{{5, 4}, {3, 2}, {1, 0}}));
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"devices has 2"},
               [&] { load({0, 1}); });
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"lists 4 twice"},
               [&] { load({0, 1, 2, 3, 4, 4}); });
}

}  // namespace

}  // namespace coterie::test
