// Chooses the algorithms of a batch, and runs them in shared memory.
#include "runtime/backends/cpu/shm/shm_transport.h"

#include <string>
#include <utility>

#include "runtime/backends/cpu/shm/shm_algorithm.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::shm {

ShmTransport::ShmTransport(Endpoint endpoint, const Options& options,
                           bool crosses_processes)
    : endpoint_(std::move(endpoint)),
      table_({ShmAlgorithm::kBackend}, TopologyClass::kCpu,
             endpoint_.segment.num_ranks(), options),
      crosses_processes_(crosses_processes),
      rounds_(endpoint_, options.run_ahead),
      wake_on_cancel_(
          endpoint_.limits.token->Subscribe([this](const absl::Status&) {
            endpoint_.segment.round_bell().Ring();
            endpoint_.segment.fifo_bell(endpoint_.rank).Ring();
          })) {}

absl::Status ShmTransport::Run(const Batch& batch) {
  endpoint_.limits.timeout = batch.timeout;
  for (const Collective& call : batch.collectives) {
    const CollectiveView view(call, &batch.lists, rounds_.rank(),
                              rounds_.num_ranks());
    COTERIE_RETURN_IF_ERROR(ShmAlgorithm::From(Algorithm::ChosenFor(call))
                                .Run({rounds_, transfers_}, view));
  }
  return batch.transfers.empty() ? absl::OkStatus()
                                 : transfers_.Run(batch.transfers);
}

const char* ShmTransport::ChooseAlgorithms(const Batch& batch) const {
  const char* name = "host/copy";
  for (const Collective& call : batch.collectives)
    name = table_.Choose(call, IsUsable()).full_name();
  return batch.transfers.empty() ? name : "host/channel";
}

Route ShmTransport::ExplainRoute(const Collective& call) const {
  return table_.Explain(call, IsUsable(), [](const Algorithm&) {
    return std::string("the ranks are not all threads of one process");
  });
}

}  // namespace coterie::cpu::shm
