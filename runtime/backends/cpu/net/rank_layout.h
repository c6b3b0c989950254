// Which ranks of a clique are on which machine.
#ifndef COTERIE_RUNTIME_BACKENDS_CPU_NET_RANK_LAYOUT_H_
#define COTERIE_RUNTIME_BACKENDS_CPU_NET_RANK_LAYOUT_H_

#include <vector>

#include "absl/types/span.h"
#include "runtime/bootstrap/topology.h"

namespace coterie::cpu::net {

// The orders in which the algorithms across machines visit the ranks. It is the
// same on all ranks, and never changes.
class RankLayout {
 public:
  // A longest sequence of consecutive ranks that are on one machine.
  struct Run {
    int end() const { return first + size; }

    int first;
    int size;
  };

  explicit RankLayout(const Topology& topology);

  int num_ranks() const { return static_cast<int>(by_machine_.size()); }
  int num_machines() const { return static_cast<int>(starts_.size()) - 1; }
  int most_ranks_on_machine() const { return most_ranks_on_machine_; }

  // Machines are numbered in the order of their lowest ranks.
  int MachineOf(int rank) const { return places_[rank].machine; }
  // Ascending.
  absl::Span<const int> RanksOf(int machine) const {
    return absl::MakeConstSpan(by_machine_)
        .subspan(starts_[machine], starts_[machine + 1] - starts_[machine]);
  }
  // The rank's index in RanksOf.
  int LocalIndexOf(int rank) const {
    return PositionOf(rank) - starts_[MachineOf(rank)];
  }

  // The ring has the ranks of machine 0, then those of machine 1, and so on.
  int PositionOf(int rank) const { return places_[rank].position; }
  // Returns the rank that is `distance` places after `rank` in the ring.
  // `distance` may be as low as -num_ranks().
  int RankAfter(int rank, int distance) const {
    return by_machine_[(PositionOf(rank) + distance + num_ranks()) %
                       num_ranks()];
  }
  // Returns how many places `rank` is after `from` in the ring.
  int Distance(int from, int rank) const {
    return (PositionOf(rank) - PositionOf(from) + num_ranks()) % num_ranks();
  }

  // In rank order.
  const std::vector<Run>& runs() const { return runs_; }
  int RunOf(int rank) const { return places_[rank].run; }
  int shortest_run() const { return shortest_run_; }

 private:
  struct Place {
    int machine;
    int position;
    int run;
  };

  std::vector<Place> places_;    // By rank.
  std::vector<int> by_machine_;  // The ring.
  std::vector<int> starts_;      // Of each machine in the ring, and its end.
  std::vector<Run> runs_;
  int most_ranks_on_machine_ = 0;
  int shortest_run_ = 0;
};

}  // namespace coterie::cpu::net

#endif  // COTERIE_RUNTIME_BACKENDS_CPU_NET_RANK_LAYOUT_H_
