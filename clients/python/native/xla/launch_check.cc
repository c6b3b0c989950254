// Exchanges and compares the ids of the devices' launches.
#include "clients/python/native/xla/launch_check.h"

#include <algorithm>
#include <string>
#include <vector>

#include "coterie/coterie.hpp"

namespace coterie::python {
namespace {

// JAX numbers a program's launches from a hash of the program. Processes whose
// programs differ in a constant therefore start from unrelated ids, and XLA
// lets them communicate. Ids that are closer than this have started from one
// hash.
constexpr uint32_t kMostSkippedLaunches = 1024;

}  // namespace

bool LaunchCheck::IsSameLaunch(const Launch& own, const Launch& other,
                               int32_t peer) {
  const uint32_t offset = other.id - own.id;
  const bool must_be_zero =
      is_fresh_ && std::min(offset, -offset) <= kMostSkippedLaunches;
  const auto expected =
      offsets_.try_emplace({peer, own.program.module, other.program.module},
                           must_be_zero ? 0 : offset);
  return offset == expected.first->second;
}

void LaunchCheck::Compare(const Launch& own, const Launch& other,
                          int32_t peer) {
  const bool is_same_program = own.program.calls == other.program.calls;
  if (is_same_program && IsSameLaunch(own, other, peer)) return;
  throw client::Error(
      COTERIE_CODE_FAILED_PRECONDITION,
      "the devices disagree: rank " + std::to_string(peer) + " is in " +
          (is_same_program ? "another launch of this program"
                           : "another program") +
          ". Either the processes have launched different programs, or XLA has "
          "skipped one on some devices after an error",
      {peer});
}

void LaunchCheck::Run(const XlaCall& call, const XlaCall::Place& place,
                      uint32_t launch_id, Coterie_Communicator* communicator) {
  if (!call.program().has_value()) return;
  const Launch own = {*call.program(), launch_id};
  // A permute may involve only some ranks, so the id goes where its data goes.
  if (call.is_permute()) {
    Launch of_source = own;
    call.Permute({&own, sizeof own}, {&of_source, sizeof of_source},
                 communicator, place);
    if (const int32_t source = call.SourceOf(place); source >= 0)
      Compare(own, of_source, source);
    return;
  }
  if (agreed_ == own) return;
  std::vector<Launch> all(place.group.size());
  client::Communicator_AllGather({.communicator = communicator,
                                  .send = {&own, sizeof own},
                                  .recv = {all.data(), all.size() * sizeof own},
                                  .count = sizeof own,
                                  .element_type = COTERIE_TYPE_U8});
  for (size_t peer = 0; peer < all.size(); ++peer)
    Compare(own, all[peer], static_cast<int32_t>(peer));
  agreed_ = own;
}

}  // namespace coterie::python
