// Brings the ranks of a new communicator together, from NCCL's id alone.
#ifndef COTERIE_CLIENTS_NCCL_RENDEZVOUS_H_
#define COTERIE_CLIENTS_NCCL_RENDEZVOUS_H_

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "clients/nccl/rank_table.h"
#include "clients/nccl/real_comm.h"
#include "clients/nccl/waiting.h"

namespace coterie::drop_in {

// How one rank comes to a new communicator. Initializing, splitting and
// shrinking differ only in this.
struct RendezvousConfig {
  // The same on all the ranks that make the call, and on no others.
  std::string name;
  // Those ranks, ascending, as RankInfo::slot numbers them.
  std::vector<int> slots;
  // Collective. Creates the real NCCL's communicator. It is empty if the parent
  // has none, in which case all ranks are on this machine.
  std::function<std::shared_ptr<RealComm>(const Check&)> create_real;
  // Optional. Throws if an absent rank will never come.
  Check check_parent;
};

// What the ranks have learned about each other.
struct RendezvousResult {
  // The ranks of the new communicator, in order. Empty for NCCL_SPLIT_NOCOLOR.
  std::vector<RankInfo> ranks;
  bool is_one_machine = false;
  // Null if ranks share a GPU, and the real NCCL has refused them.
  std::shared_ptr<RealComm> real;
};

// Collective. The ranks of one machine find each other in a RankTable, and
// ranks on several machines through the real NCCL's all-gather.
RendezvousResult Rendezvous(const RendezvousConfig& config, RankInfo own,
                            const Check& check);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_RENDEZVOUS_H_
