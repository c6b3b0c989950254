// Decides which children a split must create, and creates them.
#include "runtime/clique/split.h"

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/digest.h"
#include "runtime/base/status_macros.h"
#include "runtime/base/thread_task.h"

namespace coterie {
namespace {

constexpr char kFunction[] = "Clique_Split";

// Runs one member's part of a split.
class Splitter {
 public:
  Splitter(Clique& parent, const std::vector<CliqueKey>& keys,
           std::vector<std::shared_ptr<Clique>> kept)
      : parent_(parent),
        keys_(keys),
        children_(std::move(kept)),
        is_new_(keys.size()) {
    for (int child = 0; child < std::ssize(keys); ++child) {
      for (int rank = 0; rank < keys[child].num_ranks(); ++rank)
        child_ranks_[keys[child].devices()[rank]] = {child, rank};
    }
  }

  absl::Status Run(BootstrapGroup& bootstrap) {
    COTERIE_RETURN_IF_ERROR(bootstrap.Compare(kFunction, DescribeKeys()));
    COTERIE_RETURN_IF_ERROR(FindChildrenToCreate(bootstrap));
    if (std::ranges::count(is_new_, true) == 0) return absl::OkStatus();
    COTERIE_RETURN_IF_ERROR(bootstrap.Agree(kFunction, SplitCommunicators()));
    // Keep creating the other children after a failure, because other members
    // are waiting to join them.
    absl::Status status;
    for (size_t child = 0; child < keys_.size(); ++child) {
      if (is_new_[child]) status.Update(CreateChild(child, bootstrap));
    }
    // Report the parent's failure first. It may be what interrupted a creation
    // or failed a child.
    absl::Status cause = parent_.faults().Check();
    cause.Update(status);
    return bootstrap.Agree(kFunction, cause);
  }

  std::vector<std::shared_ptr<Clique>> TakeChildren() {
    return std::move(children_);
  }

 private:
  // The child that a device goes to, or -1, and the device's rank there.
  struct ChildRank {
    int child = -1;
    int rank = 0;
  };

  int64_t DeviceOf(int parent_rank) const {
    return parent_.key().devices()[parent_rank];
  }

  ChildRank ChildRankOf(int parent_rank) const {
    const auto found = child_ranks_.find(DeviceOf(parent_rank));
    return found != child_ranks_.end() ? found->second : ChildRank{};
  }

  std::string DescribeKeys() const {
    constexpr size_t kMostShown = 4;
    std::string shown;
    std::string names;
    for (size_t child = 0; child < keys_.size(); ++child) {
      absl::StrAppend(&names, keys_[child].SharedName(), ";");
      if (child < kMostShown)
        absl::StrAppend(&shown, keys_[child].DescribeDevices(), " ");
    }
    return absl::StrCat(keys_.size(), " keys ", shown, "(digest ",
                        HexDigest(names), ")");
  }

  // Collective. Sets `is_new_` for each child, unless all the child's ranks
  // have kept the same clique.
  absl::Status FindChildrenToCreate(BootstrapGroup& bootstrap) {
    std::vector<std::string> own_ids;
    for (const int rank : bootstrap.local_ranks()) {
      const int child = ChildRankOf(rank).child;
      own_ids.push_back(child >= 0 && children_[child] != nullptr
                            ? children_[child]->id()
                            : "");
    }
    COTERIE_ASSIGN_OR_RETURN(const auto ids,
                             bootstrap.AllGatherByRank(kFunction, own_ids));
    std::vector<std::set<std::string>> held(keys_.size());
    for (int rank = 0; rank < bootstrap.num_ranks(); ++rank) {
      if (const int child = ChildRankOf(rank).child; child >= 0)
        held[child].insert(ids[rank]);
    }
    for (size_t child = 0; child < keys_.size(); ++child)
      is_new_[child] = held[child].size() != 1 || held[child].contains("");
    return absl::OkStatus();
  }

  absl::Status SplitCommunicators() {
    using Task = ThreadTask<absl::StatusOr<std::shared_ptr<SplitHandle>>>;
    std::map<int64_t, Task> splits;
    for (const int rank : parent_.key().local_ranks()) {
      Communicator* const communicator =
          &(*parent_.FindRank(rank))->communicator();
      if (!communicator->needs_split()) continue;
      const ChildRank place = ChildRankOf(rank);
      const int color =
          place.child >= 0 && is_new_[place.child] ? place.child : -1;
      auto split = Task::Start("coterie-split", [=] {
        return communicator->Split(color, place.rank);
      });
      // Failing the parent ends the splits of the ranks that wait for this one.
      if (!split.ok()) return parent_.faults().FailAndWait(split.status());
      splits.emplace(DeviceOf(rank), *std::move(split));
    }
    for (auto& [device, split] : splits) {
      COTERIE_ASSIGN_OR_RETURN(split_handles_[device], split.TakeResult());
    }
    return absl::OkStatus();
  }

  absl::Status CreateChild(size_t child, const BootstrapGroup& bootstrap) {
    std::set<int64_t> local_devices;
    for (const int rank : bootstrap.local_ranks())
      local_devices.insert(DeviceOf(rank));
    const CliqueKey key = keys_[child].ForOwnerOf(local_devices);
    if (key.local_ranks().empty()) return absl::OkStatus();
    CliquePlan plan = parent_.PlanChild(
        key, absl::StrCat(bootstrap.NameOfLatestStep(), "/child/", child));
    plan.creation_token = bootstrap.config().token;
    for (const int rank : key.local_ranks())
      plan.split_handles.push_back(
          std::move(split_handles_[key.devices()[rank]]));
    auto formed = Clique::Create(parent_.environment(), std::move(plan));
    if (!formed.ok()) return parent_.TranslateFailure(key, formed.status());
    children_[child] = *std::move(formed);
    return absl::OkStatus();
  }

  Clique& parent_;
  const std::vector<CliqueKey>& keys_;
  std::vector<std::shared_ptr<Clique>> children_;
  std::vector<bool> is_new_;
  // Both maps are keyed by global device id.
  std::map<int64_t, ChildRank> child_ranks_;
  std::map<int64_t, std::shared_ptr<SplitHandle>> split_handles_;
};

}  // namespace

absl::Status CheckDisjointSubsets(const char* field, const CliqueKey& parent,
                                  const std::vector<CliqueKey>& keys) {
  std::set<int64_t> unused(parent.devices().begin(), parent.devices().end());
  for (size_t i = 0; i < keys.size(); ++i) {
    for (const int64_t device : keys[i].devices()) {
      if (unused.erase(device) != 0) continue;
      return absl::InvalidArgumentError(absl::StrCat(
          field, "[", i, "] has device ", device, ", which ",
          parent.RanksOf({device}).empty() ? "the parent lacks"
                                           : "an earlier key has too"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::shared_ptr<Clique>>> Split(
    Clique& parent, const std::vector<CliqueKey>& keys,
    std::vector<std::shared_ptr<Clique>> kept) {
  Splitter splitter(parent, keys, std::move(kept));
  COTERIE_RETURN_IF_ERROR(parent.RunHostCall(
      kFunction,
      [&](BootstrapGroup& bootstrap) { return splitter.Run(bootstrap); }));
  return splitter.TakeChildren();
}

}  // namespace coterie
