// Communicator_GetRoute and Clique_GetTopologyDescription.
#include <algorithm>
#include <string>
#include <utility>

#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"
#include "tests/support/symmetric.h"

namespace coterie::test {
namespace {

// Returns the algorithm of an all-reduce, unless `args` names an operation.
std::string RouteOf(const Rank& rank, Coterie_Communicator_GetRoute_Args args) {
  args.communicator = rank.communicator();
  if (args.operation == nullptr) args.operation = "all_reduce";
  if (args.element_type == 0) args.element_type = COTERIE_TYPE_F32;
  const auto route = client::Communicator_GetRoute(args);
  const client::Blob blob(route.blob);
  REQUIRE(route.reason[0] != '\0');
  return route.algorithm;
}

RANK_TEST(ACallTakesTheRouteThatWasForetold, IsRepresentative(target)) {
  for (const size_t count : {size_t{1}, size_t{5000}, size_t{70000}}) {
    const std::string foretold = RouteOf(rank, {.size = count * sizeof(float)});
    Check(rank, {.type = COTERIE_TYPE_F32, .count = count});
    RequireEqual(rank.LastAlgorithm(), foretold);
  }
  RequireEqual(RouteOf(rank, {.operation = " All-Reduce "}), RouteOf(rank, {}));
}

// NCCL cannot reduce s16, and multicast can reduce only the floats.
void RequireForetoldRoutes(Rank& rank, Coterie_SymmetricMemory* memory) {
  using enum Operation;
  for (const auto& [operation, name] : {std::pair{kAllReduce, "all_reduce"},
                                        {kAllGather, "all_gather"},
                                        {kReduceScatter, "reduce_scatter"},
                                        {kBroadcast, "broadcast"},
                                        {kAllToAll, "all_to_all"},
                                        {kGather, "gather"},
                                        {kSendRecv, "send_recv"},
                                        {kBarrier, "barrier"}}) {
    const size_t num_blocks = std::max(SendBlocks(operation, rank.size()),
                                       RecvBlocks(operation, rank.size()));
    for (const Coterie_ElementType type :
         {COTERIE_TYPE_F32, COTERIE_TYPE_S16}) {
      for (const size_t count : {size_t{8}, size_t{24'000}}) {
        Check(rank, {.operation = operation,
                     .type = type,
                     .count = count,
                     .any_order = true});
        RequireEqual(RouteOf(rank, {.operation = name,
                                    .size = num_blocks * count *
                                            (type == COTERIE_TYPE_F32 ? 4 : 2),
                                    .element_type = type,
                                    .symmetric_memory = memory}),
                     rank.LastAlgorithm());
      }
    }
  }
}

RANK_TEST(EveryOperationTakesItsForetoldRoute,
          HasThreeRanks(target) && !target.processes) {
  RequireForetoldRoutes(rank, nullptr);
  const SharedBuffer buffer(rank, 2 << 20);
  const client::SymmetricMemory memory =
      MakeSymmetricMemory(rank, {.range = buffer.range});
  const SymmetricArena arena(rank, buffer.range);
  RequireForetoldRoutes(rank, memory.get());
}

RANK_TEST(ARouteDependsOnTheBuffers, IsRepresentative(target) &&
                                         !target.may_use_nccl() &&
                                         !target.spans_machines()) {
  rank.Rejoin({{"algorithm", "direct"}});
  const SharedBuffer buffer(rank, 4096);
  const client::SymmetricMemory memory =
      MakeSymmetricMemory(rank, {.range = buffer.range});
  const Coterie_Communicator_GetRoute_Args call = {
      .size = 1 << 20, .symmetric_memory = memory.get()};
  REQUIRE(RouteOf(rank, call).ends_with("/direct"));
  REQUIRE(!RouteOf(rank, {.size = call.size}).ends_with("/direct"));

  rank.Rejoin();
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"another communicator"},
               [&] { RouteOf(rank, call); });
}

RANK_TEST(ACallWithoutAMeaningHasNoRoute, IsRepresentative(target)) {
  const auto require_refusal = [&](const char* word,
                                   Coterie_Communicator_GetRoute_Args args) {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {word},
                 [&] { RouteOf(rank, args); });
  };
  require_refusal("\"scan\"", {.operation = "scan"});
  require_refusal("element_type", {.element_type = 99});
  require_refusal("reduction", {.reduction = 99});
  require_refusal("size", {.size = UINT64_MAX});
  RequireError(COTERIE_CODE_INVALID_ARGUMENT, {"operation"}, [&] {
    client::Communicator_GetRoute({.communicator = rank.communicator()});
  });
}

RANK_TEST(TheTopologyIsDescribedInLines, IsRepresentative(target)) {
  const auto described =
      client::Clique_GetTopologyDescription({.clique = rank.clique()});
  const client::Blob blob(described.blob);
  const std::string text = described.text;
  RequireEqual(described.text_size, text.size());
  REQUIRE(text.ends_with('\n'));
  REQUIRE(text.find(Cat(rank.size(), " rank")) != std::string::npos);
}

}  // namespace
}  // namespace coterie::test
