// The adapters of Coterie_Signals.
#include <utility>

#include "plugin/adapters.h"
#include "runtime/clique/registration.h"

namespace coterie::plugin {

static_assert(COTERIE_MAX_SIGNALS == Signals::kMaxCount);

absl::Status Signals_Create(Coterie_Signals_Create_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("communicator", args.communicator));
  const std::shared_ptr<LocalRank>& rank = args.communicator->rank;
  COTERIE_ASSIGN_OR_RETURN(Signals signals,
                           CreateSignals(*rank, args.num_signals));
  args.signals = new Coterie_Signals{rank, std::move(signals)};
  return absl::OkStatus();
}

absl::Status Signals_Destroy(Coterie_Signals_Destroy_Args& args) {
  return DestroyHandle(args.signals);
}

absl::Status Signals_GetInfo(Coterie_Signals_GetInfo_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("signals", args.signals));
  args.num_signals = args.signals->signals.count;
  args.kernel_argument = ToC(args.signals->signals.counts->argument);
  return absl::OkStatus();
}

}  // namespace coterie::plugin
