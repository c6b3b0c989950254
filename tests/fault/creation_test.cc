// Cliques that cannot form. Here each rank has a client of its own.
#include <future>

#include "clients/common/api.h"
#include "coterie/coterie.h"
#include "tests/fault/faults.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

client::Clique Form(const Rank& rank, const client::Client& client) {
  return client::MakeClique(client, rank.size(), {rank.index()});
}

void RequireCliqueForms(const Rank& rank, const client::Client& client) {
  rank.Barrier();
  const client::Clique clique = Form(rank, client);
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
                              [&] { Form(rank, client); }),
                 AbsentRanks(rank.size()));
  }
  // Some clients are now on their second attempt, and some on their first.
  RequireCliqueForms(rank, client);
}

// These options decide what a call does, so ranks that differ would deadlock.
RANK_TEST(CreationRefusesRanksWhoseOptionsDiffer, HasThreeRanks(target)) {
  const client::Options differences = {{"algorithm", "two_shot"},
                                       {"reproducible", "true"}};
  for (const auto& difference : differences) {
    const client::Client client = rank.MakeClient(
        rank.index() == 2 ? client::Options{difference} : client::Options{});
    rank.Barrier();
    RequireBlame(RequireError(COTERIE_CODE_FAILED_PRECONDITION,
                              {difference.first}, [&] { Form(rank, client); }),
                 {2});
    rank.Barrier();
  }
  RequireCliqueForms(rank, rank.MakeClient());
}

RANK_TEST(CancellingAClientEndsItsCreationsForGood, HasThreeRanks(target)) {
  if (rank.index() != 0) return;
  const client::Client client = rank.MakeClient(Patient());
  auto creation = std::async(std::launch::async, [&] { Form(rank, client); });
  LetAWaitBegin();
  client::Client_Cancel({.client = client.get()});
  RequireError(COTERIE_CODE_CANCELLED, {}, [&] { creation.get(); });
  RequireError(COTERIE_CODE_CANCELLED, {},
               [&] { client::MakeClique(client, /*num_ranks=*/1); });
}

}  // namespace
}  // namespace coterie::test
