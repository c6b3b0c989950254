// Splitting a clique, by Clique_Split and through a run's groups.
#include <algorithm>
#include <cstdint>
#include <future>
#include <map>
#include <random>
#include <set>
#include <string>
#include <vector>

#include "coterie/coterie.hpp"
#include "tests/support/cliques.h"
#include "tests/support/fake_control.h"
#include "tests/support/faults.h"
#include "tests/support/map_store.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

// Two halves need more than three ranks, but the NCCL targets have no four.
bool HasHalves(const Target& target) {
  return HasThreeRanks(target) || target.num_ranks == 4;
}

std::vector<Key> Halves(const Rank& rank) {
  const Devices all = AllDevices(rank);
  return {{{0, 1}}, {{all.begin() + 2, all.end()}}};
}

Request OwnGroup(const Rank& rank, const std::vector<Key>& groups) {
  return {*std::ranges::find_if(
              groups, [&](const Key& key) { return key.Has(rank.index()); }),
          groups};
}

// Collective. Where the fake NCCL can tell, `action` must make each rank call
// ncclCommSplit `count` times.
template <typename Action>
void RequireNcclSplits(const Rank& rank, int count, const Action& action) {
  const bool can_tell = rank.HasPath("nccl") && !rank.target().on_real_gpu();
  const int before = can_tell ? COTERIE_FAKE(FakeNcclCountSplits)() : 0;
  rank.Barrier();
  action();
  rank.Barrier();
  if (!can_tell) return;
  RequireEqual(COTERIE_FAKE(FakeNcclCountSplits)() - before,
               count * (rank.target().processes ? 1 : rank.size()));
}

RANK_TEST(ChildrenLiveAndFailApartFromTheirParent, HasThreeRanks(target)) {
  const OwnClique parent(rank);
  const std::vector<Key> keys = {{{2, 0}, 5}, {{1}}};
  std::vector<client::Clique> children;
  RequireNcclSplits(rank, 1,
                    [&] { children = Split(parent.clique.get(), keys); });
  const size_t own = rank.index() == 1 ? 1 : 0;
  const client::Clique& child = children[own];
  REQUIRE(children[1 - own] == nullptr);
  REQUIRE(DevicesOf(child) == keys[own].devices);
  RequireEqual(InfoOf(child).key->communication_id, keys[own].communication_id);
  RequireEqual(InfoOf(child).local_ranks[0], rank.index() == 0 ? 1 : 0);
  RequireEqual(InfoOf(child).parent_id, IdOf(parent.clique));
  REQUIRE(InfoOf(child).platform_id == nullptr);
  REQUIRE(InfoOf(child).has_peer_access ||
          !InfoOf(parent.clique).has_peer_access);
  RequireSums(rank, child);
  rank.Barrier();

  // Device 2 gets no child this time.
  const auto doomed = Split(parent.clique.get(), {{{0, 1}}});
  RequireEqual(doomed[0] == nullptr, rank.index() == 2);
  rank.Barrier();
  RequireSums(rank, parent.clique);
  rank.Barrier();
  if (rank.index() == 0) client::Clique_Abort({.clique = doomed[0].get()});
  // Threads that share a GPU must all know of it before they go on.
  if (rank.index() == 1) {
    RequireError(COTERIE_CODE_ABORTED, {},
                 [&] { AwaitFailure(doomed[0].get()); });
  }
  rank.Barrier();
  RequireSums(rank, parent.clique);
  rank.Barrier();

  client::Clique_Abort({.clique = parent.clique.get()});
  rank.Barrier();
  RequireSums(rank, child);
  RequireError(COTERIE_CODE_ABORTED, {},
               [&] { Split(parent.clique.get(), keys); });
  rank.Barrier();
}

// Sizes must come from each group, and not from the first or the parent.
RANK_TEST(OneCallSplitsUnevenGroupsAndThenTheirChildren,
          target.num_ranks == 8 && !target.processes && !target.reproducible) {
  // The threads share the handles, as they share the parent's.
  static std::vector<client::Clique> groups;
  static std::vector<client::Clique> thirds;
  if (rank.index() == 0) {
    groups = Split(rank.clique(), {{{7, 0}}, {{1, 2, 3, 4, 5, 6}}});
    thirds = Split(groups[1].get(), {{{1, 2}}, {{3, 4}}, {{5, 6}}});
  }
  rank.Barrier();
  const bool is_in_pair = rank.index() % 7 == 0;
  RequireSums(rank, groups[is_in_pair ? 0 : 1]);
  if (!is_in_pair) RequireSums(rank, thirds[(rank.index() - 1) / 2]);
  rank.Barrier();
  if (rank.index() != 0) return;
  groups.clear();
  thirds.clear();
}

RANK_TEST(ASplitRefusesBadOrDifferingKeys, HasThreeRanks(target)) {
  const OwnClique own(rank);
  Coterie_Clique* parent = own.clique.get();
  const auto refuses = [&](const char* mention, const std::vector<Key>& keys) {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {mention},
                 [&] { Split(parent, keys); });
  };
  if (rank.index() == 0) {
    refuses("the parent lacks", {{{0, 3}}});
    refuses("keys[1]", {{{0, 1}}, {{1, 2}}});
    refuses("keys[0].num_devices", {Key{}});
  }
  for (const Key& odd : {Key{{1, 0}}, Key{{0, 1}, 1}, Key{{0, 1}, 0, {7}}}) {
    const Key key = rank.index() == 2 ? odd : Key{{0, 1}};
    RequireBlame(RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"[0,1]"},
                              [&] { Split(parent, {key}); }),
                 {2});
  }
  REQUIRE(Split(parent, {}).empty());
  RequireSums(rank, own.clique);
  rank.Barrier();
}

// The other member stalls once the split is agreed, as the child forms.
RANK_TEST(CancellingTheParentEndsAChildsCreation,
          target.Name() == "host_threads_1") {
  std::promise<void> has_stalled;
  std::promise<void> may_resume;
  MapStore store({});
  store.on_put = [&](const std::string& key, const std::string& /*value*/) {
    if (!key.ends_with("/child/0/0/waiting/1")) return;
    has_stalled.set_value();
    may_resume.get_future().wait();
  };
  const client::Client client = client::MakeClient(
      {{"backend", rank.target().backend}, Patient()[0]}, store.callbacks());
  auto forming = std::async(std::launch::async,
                            [&] { return client::MakeClique(client, 2, {1}); });
  const client::Clique first = client::MakeClique(client, 2, {0});
  const client::Clique second = forming.get();
  const auto split = [](Coterie_Clique* parent) { Split(parent, {{{0, 1}}}); };
  auto stalled = std::async(std::launch::async, split, second.get());
  auto waiting = std::async(std::launch::async, split, first.get());
  has_stalled.get_future().wait();
  client::Clique_Cancel({.clique = first.get()});
  waiting.wait();
  may_resume.set_value();
  RequireError(COTERIE_CODE_CANCELLED, {}, [&] { waiting.get(); });
  RequireError(COTERIE_CODE_CANCELLED, {}, [&] { stalled.get(); });
}

// In both of upstream's hangs, the first half is cached when the second needs
// the whole clique to split.
RANK_TEST(ACachedHalfStillComesToTheSplit, HasHalves(target)) {
  const Request whole = {{AllDevices(rank)}};
  const Request half = OwnGroup(rank, Halves(rank));
  const bool is_in_first = rank.index() < 2;
  for (const bool starts_with_whole : {false, true}) {
    rank.Rejoin();
    if (starts_with_whole) Acquire(rank, {whole});
    Run early =
        Acquire(rank, std::vector<Request>(is_in_first ? 1 : 0, {half.key}));
    early.lock.reset();
    for (const int num_splits : {1, 0}) {
      Run run;
      RequireNcclSplits(rank, num_splits,
                        [&] { run = Acquire(rank, {half, whole}); });
      if (is_in_first) {
        RequireEqual(IdOf(run.cliques[0]), IdOf(early.cliques[0]));
      } else {
        RequireEqual(InfoOf(run.cliques[0]).parent_id, IdOf(run.cliques[1]));
      }
      for (const client::Clique& clique : run.cliques)
        RequireSums(rank, clique);
      rank.Barrier();
    }
  }
}

RANK_TEST(GroupsThatCannotAllComeAreCreatedAfresh, HasThreeRanks(target)) {
  rank.Rejoin();
  const Request whole = {{AllDevices(rank)}};
  RequireNcclSplits(rank, 0, [&] {
    // They leave device 2 out.
    std::vector<Request> requests = {whole};
    if (rank.index() < 2) requests.push_back(OwnGroup(rank, {{{0}}, {{1}}}));
    for (const client::Clique& clique : Acquire(rank, requests).cliques)
      RequireEqual(std::string(InfoOf(clique).parent_id), "");
    // The parent is cached, but not in the run.
    const Run run = Acquire(rank, {OwnGroup(rank, Halves(rank))});
    RequireEqual(std::string(InfoOf(run.cliques[0]).parent_id), "");
    RequireSums(rank, run.cliques[0]);
  });
}

// Draws the same runs on every rank, and knows which cliques must be cached.
class History {
 public:
  explicit History(Rank& rank) : rank_(rank), random_(rank.NextSeed()) {}

  void Step() {
    std::vector<Request> requests;
    const Devices all = AllDevices(rank_);
    if (Chance(75)) requests.push_back({{all}});
    if (Chance(25)) requests.push_back({{{all.rbegin(), all.rend()}}});
    for (const bool names_groups : {true, false}) {
      const std::vector<Key> groups = DrawGroups();
      if (!names_groups && Chance(50)) continue;
      for (const Key& key : groups) {
        if (!key.Has(rank_.index())) continue;
        requests.push_back({key, names_groups ? groups : std::vector<Key>()});
      }
    }
    const Run run = Acquire(rank_, requests);
    for (const client::Clique& clique : run.cliques) {
      const std::string id = IdOf(clique);
      const auto [known, is_new] = cached_.emplace(DevicesOf(clique), id);
      RequireEqual(id, known->second);
      RequireEqual(ids_.insert(id).second, is_new);
      RequireSums(rank_, clique);
    }
    rank_.Barrier();
    AbortSome(run);
  }

 private:
  bool Chance(unsigned percent) { return random_() % 100 < percent; }

  // Now and then a device is in none.
  std::vector<Key> DrawGroups() {
    std::vector<Key> groups(2 + random_() % 2);
    for (const int64_t device : AllDevices(rank_)) {
      if (Chance(90))
        groups[random_() % groups.size()].devices.push_back(device);
    }
    std::erase_if(groups, [](const Key& key) { return key.devices.empty(); });
    return groups;
  }

  // A clique's ranks choose alike without knowing the other cliques.
  void AbortSome(const Run& run) {
    const uint64_t salt = random_();
    for (const client::Clique& clique : run.cliques) {
      const Devices devices = DevicesOf(clique);
      const uint64_t draw = salt >> 4 * devices.front() >> devices.size();
      if (draw % 4 != 0) continue;
      cached_.erase(devices);
      if (devices[draw / 4 % devices.size()] == rank_.index())
        client::Clique_Abort({.clique = clique.get()});
    }
  }

  Rank& rank_;
  std::mt19937_64 random_;
  std::map<Devices, std::string> cached_;
  std::set<std::string> ids_;
};

RANK_TEST(AnyHistoryOfRunsAndAbortsCompletes,
          HasHalves(target) && !target.spans_machines()) {
  rank.Rejoin();
  History history(rank);
  const int num_steps = rank.target().on_gpu() || kSanitized ? 8 : 40;
  for (int step = 0; step < num_steps; ++step) history.Step();
  rank.Barrier();
}

}  // namespace
}  // namespace coterie::test
