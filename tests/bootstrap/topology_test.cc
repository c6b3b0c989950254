// The machines, devices and links that Topology finds.
#include "runtime/bootstrap/topology.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <vector>

#include "runtime/tuning/topology_class.h"

namespace coterie {
namespace {

using ::testing::ElementsAre;

TEST(Topology, TellsEachKindOfLink) {
  const Topology topology(
      {"left", "left", "left", "left", "right"},
      {{"a", {"b", "c"}}, {"b", {"a"}}, {"a", {"b", "c"}}, {"c"}, {"d"}});
  EXPECT_EQ(topology.DeviceOf(4).machine, 1);
  EXPECT_EQ(topology.devices().size(), 4);
  EXPECT_THAT(topology.DeviceOf(2).ranks, ElementsAre(0, 2));
  EXPECT_EQ(topology.LinkBetween(0, 2), LinkKind::kSameDevice);
  EXPECT_EQ(topology.LinkBetween(1, 2), LinkKind::kPeerAccess);
  // Access in one direction is not enough.
  EXPECT_EQ(topology.LinkBetween(0, 3), LinkKind::kHostMemory);
  EXPECT_EQ(topology.LinkBetween(0, 4), LinkKind::kNetwork);
  EXPECT_EQ(topology.WorstLink(), LinkKind::kNetwork);
  EXPECT_EQ(ClassOf(topology), TopologyClass::kSeparateGpus);
}

TEST(Topology, APeerMustBeVisibleToEveryRankOfAGpu) {
  EXPECT_EQ(Topology({"m", "m"}, {{"a", {"b"}}, {"b", {"a"}}}).WorstLink(),
            LinkKind::kPeerAccess);
  EXPECT_EQ(Topology({"m", "m", "m"}, {{"a", {"b"}}, {"b", {"a"}}, {"a"}})
                .WorstLink(),
            LinkKind::kHostMemory);
}

TEST(Topology, OneGpuStaysOneUnderDifferentMachineNames) {
  const Topology topology({"left", "right"}, {{"a"}, {"a"}});
  EXPECT_TRUE(topology.ShareGpu(0, 1));
  EXPECT_EQ(topology.WorstLink(), LinkKind::kNetwork);
  EXPECT_EQ(ClassOf(topology), TopologyClass::kOneGpu);
}

TEST(Topology, TheCpusOfAMachineAreOneDevice) {
  const Topology topology({"left", "right", "left"},
                          std::vector<Topology::Gpu>(3));
  EXPECT_THAT(topology.DeviceOf(0).ranks, ElementsAre(0, 2));
  EXPECT_FALSE(topology.ShareGpu(0, 2));
  EXPECT_EQ(ClassOf(topology), TopologyClass::kCpu);
}

}  // namespace
}  // namespace coterie
