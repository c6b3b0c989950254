// Turns the description of a call into the call that BatchBuilder would make.
#include "runtime/tuning/route.h"

#include <algorithm>

namespace coterie {

Collective CallDescription::ToCollective(int num_ranks) const {
  Collective call = {{1, operation, type}};
  Signature& signature = call.signature;
  if (Reduces(operation)) signature.reduction = reduction;
  signature.count =
      MovesNoData(operation) ? 0 : bytes / MessageSize(signature, num_ranks);
  if (Normalizes(operation)) {
    constexpr uint64_t kUsualHiddenSize = 4096;
    signature.root = static_cast<int32_t>(
        std::clamp<uint64_t>(signature.count, 1, kUsualHiddenSize));
  }
  if (window == nullptr || signature.count == 0 || !CanBeSymmetric(operation))
    return call;
  if (PeersReadInput(operation)) {
    signature.send = Placement::At(1, 0);
    call.send_window = window;
  }
  if (PeersWriteOutput(operation)) {
    signature.recv = Placement::At(1, 0);
    call.recv_window = window;
  }
  return call;
}

}  // namespace coterie
