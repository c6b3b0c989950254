// The machines, devices and links that Topology finds.
#include "runtime/bootstrap/topology.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/tuning/topology_class.h"

namespace coterie {
namespace {

using ::testing::ElementsAre;

LinkKind WorstLinkAmong(const std::vector<Topology::Gpu>& gpus) {
  return Topology(std::vector<absl::string_view>(gpus.size()), gpus)
      .WorstLink();
}

TEST(Topology, TellsEachKindOfLink) {
  using enum LinkKind;
  const Topology::Gpu a = {"a", 1, {{2, kNvlink}, {3, kPcieSwitch}}};
  const Topology topology(
      {"left", "left", "left", "left", "right"},
      {a, {"b", 2, {{1, kNvlink}}}, a, {"c", 3, {{1, kHostMemory}}}, {"d", 2}});
  EXPECT_EQ(topology.DeviceOf(4).machine, 1);
  EXPECT_EQ(topology.devices().size(), 4);
  EXPECT_THAT(topology.DeviceOf(2).ranks, ElementsAre(0, 2));
  EXPECT_EQ(topology.LinkBetween(0, 2), kSameDevice);
  EXPECT_EQ(topology.LinkBetween(1, 2), kNvlink);
  // Access in one direction is not enough.
  EXPECT_EQ(topology.LinkBetween(0, 3), kHostMemory);
  EXPECT_EQ(topology.LinkBetween(1, 3), kUnknown);
  EXPECT_EQ(topology.LinkBetween(0, 4), kNetwork);
  EXPECT_EQ(topology.WorstLink(), kNetwork);
  EXPECT_EQ(ClassOf(topology), TopologyClass::kSeparateGpus);
}

TEST(Topology, ALinkIsKnownIfAnyRankSeesIt) {
  using enum LinkKind;
  EXPECT_EQ(WorstLinkAmong({{"a", 1}, {"b", 2}}), kUnknown);
  EXPECT_EQ(WorstLinkAmong({{"a", 1}, {"b", 2}, {"a", 1, {{2, kHostBridge}}}}),
            kHostBridge);
}

TEST(Topology, GpusOnAnNvSwitchNeedNotSeeEachOther) {
  using enum LinkKind;
  EXPECT_EQ(WorstLinkAmong({{"a", 1, {}, true}, {"b", 2, {}, true}}),
            kNvSwitch);
  EXPECT_EQ(WorstLinkAmong({{"a", 1, {}, true}, {"b", 2}}), kUnknown);
  EXPECT_EQ(
      WorstLinkAmong({{"a", 1, {{2, kHostMemory}}, true}, {"b", 2, {}, true}}),
      kHostMemory);
  // These are two instances of one GPU.
  EXPECT_EQ(WorstLinkAmong({{"a", 1, {}, true}, {"b", 1, {}, true}}),
            kHostMemory);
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
  EXPECT_EQ(ClassOf(topology), TopologyClass::kCpuMachines);
}

TEST(Topology, DescribesEachKindOfLinkOnALine) {
  using enum LinkKind;
  const Topology topology(
      {"m", "m", "m"},
      {{"a", 0x1800, {{0x2a00, kNvlink}, {0x19b00, kHostBridge}}, false, "A40"},
       {"b", 0x2a00, {{0x19b00, kHostBridge}}, false, "A40"},
       {"c", 0x19b00, {}, false, "L4", "no library"}});
  EXPECT_EQ(topology.Describe(),
            "3 ranks on 3 GPUs of 1 machine\n"
            "machine 0:\n"
            "  rank 0: A40 at PCI 0000:18:00\n"
            "  rank 1: A40 at PCI 0000:2a:00\n"
            "  rank 2: L4 at PCI 0001:9b:00\n"
            "  ranks 0 and 1 are linked by NVLink\n"
            "  all other pairs are linked by PCIe through a host bridge\n"
            "NVML is not available: no library\n");
}

TEST(Topology, DescribesLikeMachinesOnce) {
  std::vector<std::string> machines;
  std::vector<Topology::Gpu> gpus;
  for (uint64_t rank = 0; rank < 1024; ++rank) {
    machines.push_back(absl::StrCat(rank / 2));
    gpus.push_back({absl::StrCat(rank), rank % 2 << 8, {}, rank != 5, "H100"});
  }
  const std::vector<absl::string_view> names(machines.begin(), machines.end());
  EXPECT_EQ(Topology(names, gpus).Describe(),
            "1024 ranks on 1024 GPUs of 512 machines\n"
            "machine 0:\n"
            "  rank 0: H100 at PCI 0000:00:00\n"
            "  rank 1: H100 at PCI 0000:01:00\n"
            "  all GPUs are linked by NVSwitch\n"
            "510 more machines like machine 0: ranks 2, 3, 6-1023\n"
            "machine 2:\n"
            "  rank 4: H100 at PCI 0000:00:00\n"
            "  rank 5: H100 at PCI 0000:01:00\n"
            "  all GPUs are linked by an unknown path\n");
}

}  // namespace
}  // namespace coterie
