// The routes that calls take on the emulated machines of meson.build. Each run
// says in COTERIE_TEST_MACHINE whether its GPUs have "nvlink" or "pcie".
#include <cstddef>
#include <cstdlib>
#include <optional>
#include <string>
#include <string_view>

#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/scoped_variable.h"

namespace coterie::test {
namespace {

bool IsOnMachine(std::string_view links) {
  const char* given = std::getenv("COTERIE_TEST_MACHINE");
  return given != nullptr && links == given;
}

bool IsTrioOf(std::string_view backend, const Target& target) {
  return target.backend == backend && HasThreeRanks(target) &&
         (IsOnMachine("nvlink") || IsOnMachine("pcie"));
}

RANK_TEST(MachineDecidesTheRoutes, IsTrioOf("cuda", target)) {
  using enum Operation;
  constexpr size_t kFloatsInMiB = (size_t{1} << 20) / sizeof(float);
  const struct {
    Call call;
    const char* over_nvlink;
  } cases[] = {
      {{.operation = kAllReduce, .count = 3}, "peer/packets"},
      {{.operation = kAllReduce, .count = 40'009}, "peer/two_shot_packets"},
      {{.operation = kAllReduce, .count = kFloatsInMiB + 1}, "peer/two_shot"},
      {{.operation = kAllGather, .count = 709}, "peer/packets"},
      {{.operation = kReduceScatter, .count = 40'009}, "peer/one_shot"},
      {{.operation = kBarrier}, "peer/packets"},
      {{.operation = kBroadcast, .count = kFloatsInMiB + 1}, "nccl/native"},
      {{.operation = kSendRecv, .count = 709}, "nccl/native"}};
  for (const auto& [call, over_nvlink] : cases) {
    Check(rank, call);
    RequireEqual(rank.LastAlgorithm(),
                 IsOnMachine("nvlink") ? over_nvlink : "nccl/native");
  }
  RequireEqual(rank.HasPath("peer"), IsOnMachine("nvlink"));
}

RANK_TEST(MachineHasPeerAccessWhateverARankSees, IsTrioOf("nccl", target)) {
  const auto info = client::Clique_GetInfo({.clique = rank.clique()});
  REQUIRE(info.has_peer_access);
  RequireEqual(info.topology, std::string("separate_gpus"));
}

RANK_TEST(MachineLosesPeerIfOneRankDisablesP2p,
          IsTrioOf("cuda", target) && target.processes) {
  std::optional<ScopedVariable> disable;
  if (rank.index() == 1) disable.emplace("NCCL_P2P_DISABLE", "1");
  rank.Rejoin();
  Check(rank, {.count = 3});
  RequireEqual(rank.LastAlgorithm(), "nccl/native");
  const std::string text =
      client::Clique_GetInfo({.clique = rank.clique()}).debug_string;
  REQUIRE(text.find("rank 1 has NCCL_P2P_DISABLE=1") != std::string::npos);
}

}  // namespace
}  // namespace coterie::test
