// Cliques that cannot form. Here each rank has a client of its own.
#include <algorithm>
#include <cstring>
#include <future>
#include <span>
#include <string_view>

#include "coterie/coterie.hpp"
#include "tests/support/checked_call.h"
#include "tests/support/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

client::Clique FormAtOnce(const Rank& rank, const client::Client& client) {
  return client::MakeClique(client, rank.size(), {rank.index()});
}

void RequireCliqueForms(const Rank& rank, const client::Client& client) {
  rank.Barrier();
  const client::Clique clique = FormAtOnce(rank, client);
  rank.Barrier();
  client::Clique_CheckHealth({.clique = clique.get()});
  rank.Barrier();
}

RANK_TEST(CreationNamesAbsentRanksAndCanBeRetried,
          target.Name() == "host_threads_4" ||
              target.Name() == "host_processes_3" ||
              target.Name() == "cuda_threads_3") {
  const client::Client client = rank.MakeClient(Impatient(rank.target()));
  rank.Barrier();
  if (!IsAbsent(rank.index())) {
    RequireBlame(RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {},
                              [&] { FormAtOnce(rank, client); }),
                 AbsentRanks(rank.size()));
  }
  // Some clients are now on their second attempt, and some on their first.
  RequireCliqueForms(rank, client);
}

// Where the bus blocks what the GPUs claim, it is the second outcome.
RANK_TEST(TwoGpusHaveAProvenPeerPathOrTheReasonForNone,
          target.Name() == "cuda_threads_2") {
  const auto info = client::Clique_GetInfo({.clique = rank.clique()});
  const std::span paths(info.paths, info.num_paths);
  const auto peer = std::ranges::find(paths, std::string_view("peer"),
                                      &Coterie_Capability::name);
  REQUIRE(peer != paths.end());
  REQUIRE(peer->is_available || std::strstr(peer->detail, "rank") != nullptr);
  Check(rank, {.count = 1});
  RequireEqual(rank.LastAlgorithm().starts_with("peer/"), peer->is_available);
}

// These options decide what a call does, so ranks that differ would deadlock.
RANK_TEST(CreationRefusesRanksWhoseOptionsDiffer, HasThreeRanks(target)) {
  const client::Options differences = {{"algorithm", "two_shot"},
                                       {"reproducible", "true"}};
  for (const auto& difference : differences) {
    const client::Client client = rank.MakeClient(
        rank.index() == 2 ? client::Options{difference} : client::Options{});
    rank.Barrier();
    RequireBlame(
        RequireError(COTERIE_CODE_FAILED_PRECONDITION, {difference.first},
                     [&] { FormAtOnce(rank, client); }),
        {2});
    rank.Barrier();
  }
  RequireCliqueForms(rank, rank.MakeClient());
}

RANK_TEST(CancellingAClientEndsItsCreationsForGood, HasThreeRanks(target)) {
  if (rank.index() != 0) return;
  const client::Client client = rank.MakeClient(Patient());
  auto creation =
      std::async(std::launch::async, [&] { FormAtOnce(rank, client); });
  LetAWaitBegin();
  client::Client_Cancel({.client = client.get()});
  RequireError(COTERIE_CODE_CANCELLED, {}, [&] { creation.get(); });
  RequireError(COTERIE_CODE_CANCELLED, {},
               [&] { client::MakeClique(client, /*num_ranks=*/1); });
}

}  // namespace
}  // namespace coterie::test
