// Chooses the algorithms of a batch, and runs them in shared memory.
#include "runtime/backends/cpu/shm/shm_transport.h"

#include <string>
#include <utility>

#include "runtime/backends/cpu/shm/one_sided.h"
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
    const auto& algorithm = ShmAlgorithm::From(Algorithm::ChosenFor(call));
    COTERIE_RETURN_IF_ERROR(Normalizes(view.operation())
                                ? RunWithNorm(algorithm, view)
                                : algorithm.Run({rounds_, transfers_}, view));
  }
  if (!batch.transfers.empty())
    COTERIE_RETURN_IF_ERROR(transfers_.Run(batch.transfers));
  return batch.one_sided.empty() ? absl::OkStatus()
                                 : RunOneSided(endpoint_, batch.one_sided);
}

absl::Status ShmTransport::RunWithNorm(const ShmAlgorithm& algorithm,
                                       const CollectiveView& view) {
  rounds_.Begin(view.signature());
  return norm_.Run(view, [&](const CollectiveView& chunk) {
    return algorithm.RunPart({rounds_, transfers_}, chunk);
  });
}

const Algorithm& ShmTransport::Choose(const Collective& call) const {
  if (!Normalizes(call.signature.operation))
    return table_.Choose(call, IsUsable());
  const Collective chunk = ChunkedNorm::FirstChunkOf(call);
  const Algorithm& algorithm = table_.Choose(chunk, IsUsable());
  call.algorithm_id = algorithm.id();
  return algorithm;
}

const char* ShmTransport::ChooseAlgorithms(const Batch& batch) const {
  const char* name = "host/copy";
  for (const Collective& call : batch.collectives)
    name = Choose(call).full_name();
  if (!batch.one_sided.empty()) return "host/one_sided";
  return batch.transfers.empty() ? name : "host/channel";
}

Route ShmTransport::ExplainRoute(const Collective& call) const {
  const Collective part = ChunkedNorm::FirstPartOf(call);
  return ChunkedNorm::Explain(
      call, table_.Explain(part, IsUsable(), [](const Algorithm& algorithm) {
        return std::string(algorithm.needs_one_process
                               ? "the ranks are not all threads of one process"
                               : "the ranks are on one machine");
      }));
}

}  // namespace coterie::cpu::shm
