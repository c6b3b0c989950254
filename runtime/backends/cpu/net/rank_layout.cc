// Builds a RankLayout from a Topology.
#include "runtime/backends/cpu/net/rank_layout.h"

#include <algorithm>

namespace coterie::cpu::net {

RankLayout::RankLayout(const Topology& topology)
    : places_(topology.num_ranks()) {
  // Each device of CPUs is one machine.
  for (const Topology::Device& machine : topology.devices()) {
    starts_.push_back(num_ranks());
    for (const int rank : machine.ranks) {
      places_[rank] = {machine.machine, num_ranks()};
      by_machine_.push_back(rank);
    }
    most_ranks_on_machine_ =
        std::max<int>(most_ranks_on_machine_, machine.ranks.size());
  }
  starts_.push_back(num_ranks());

  for (int rank = 0; rank < num_ranks(); ++rank) {
    if (rank == 0 || MachineOf(rank) != MachineOf(rank - 1))
      runs_.push_back({rank, 0});
    ++runs_.back().size;
    places_[rank].run = static_cast<int>(runs_.size()) - 1;
  }
  shortest_run_ = std::ranges::min(runs_, {}, &Run::size).size;
}

}  // namespace coterie::cpu::net
