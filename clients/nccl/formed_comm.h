// Forms a communicator, and decides with all its ranks who serves it.
#ifndef COTERIE_CLIENTS_NCCL_FORMED_COMM_H_
#define COTERIE_CLIENTS_NCCL_FORMED_COMM_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "clients/nccl/gpu.h"
#include "clients/nccl/real_comm.h"
#include "clients/nccl/rendezvous.h"
#include "clients/nccl/served_comm.h"
#include "clients/nccl/waiting.h"

namespace coterie::drop_in {

// The arguments with which a rank joins a new communicator.
struct JoinRequest {
  RendezvousConfig rendezvous;
  int slot;
  int color;
  int key;
  // Its global device id in the parent, if there is one.
  std::optional<int64_t> device_id;
};

// A rank's communicator once it has formed. At least one of `real` and `served`
// is set, and all ranks have the same ones.
struct FormedComm {
  std::string name;  // The same on all ranks, and new for each communicator.
  int rank = 0;
  int num_ranks = 0;
  int64_t device_id = 0;
  Milliseconds timeout = {};
  std::shared_ptr<RealComm> real;
  std::unique_ptr<ServedComm> served;
};

// Collective. The result has no ranks if the color is NCCL_SPLIT_NOCOLOR. A
// `max_blocks` of 0 means no limit.
FormedComm Join(const JoinRequest& request, const Gpu& gpu, int max_blocks,
                const Check& check);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_FORMED_COMM_H_
