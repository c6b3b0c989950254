// Chooses the algorithms of a batch, and runs them across machines.
#include "runtime/backends/cpu/net/net_transport.h"

#include <string>
#include <utility>

#include "runtime/backends/cpu/common/signals.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie::cpu::net {
namespace {

// The batch builder has refused any peer on another machine.
absl::Status RunOneSided(Messenger& messenger, const OneSided& call) {
  if (!call.is_wait()) {
    if (PutAndSignal(call)) messenger.Wake(call.peer);
    return absl::OkStatus();
  }
  const uint64_t target = ConsumeRaises(call);
  absl::Status outcome = messenger.AwaitEach(
      {call.peer}, [&](int) { return HasBeenRaised(call, target); });
  if (!absl::IsDeadlineExceeded(outcome)) return outcome;
  const Endpoint& endpoint = messenger.endpoint();
  COTERIE_RETURN_IF_ERROR(endpoint.faults->Check());
  return LateSignalError(endpoint.rank, call.peer, call.signal,
                         endpoint.limits.timeout);
}

}  // namespace

NetTransport::NetTransport(Endpoint endpoint, const Topology& topology,
                           const Options& options)
    : protocols_(std::move(endpoint)),
      table_({NetAlgorithm::kBackend}, topology, options),
      wake_on_cancel_(protocols_.messenger.endpoint().limits.token->Subscribe(
          [this](const absl::Status&) {
            protocols_.messenger.Wake(protocols_.messenger.rank());
          })) {}

absl::Status NetTransport::Run(const Batch& batch) {
  Messenger& messenger = protocols_.messenger;
  messenger.set_timeout(batch.timeout);
  for (const Collective& call : batch.collectives) {
    const CollectiveView view(call, &batch.lists, messenger.rank(),
                              messenger.layout().num_ranks());
    messenger.BeginCollective(call.signature);
    const auto run = [&](const CollectiveView& part) {
      return NetAlgorithm::RunChosen(call, protocols_, part);
    };
    COTERIE_RETURN_IF_ERROR(Normalizes(view.operation()) ? norm_.Run(view, run)
                                                         : run(view));
  }
  if (!batch.transfers.empty()) {
    messenger.NoteTransfer(batch.transfers.back().signature);
    COTERIE_RETURN_IF_ERROR(
        protocols_.transfers.Run(batch.transfers, Channel::kTransfers));
  }
  for (const OneSided& call : batch.one_sided)
    COTERIE_RETURN_IF_ERROR(RunOneSided(messenger, call));
  // No later call may come to finish the sends.
  return messenger.Flush();
}

const char* NetTransport::ChooseAlgorithms(const Batch& batch) const {
  const char* name = "network/copy";
  for (const Collective& call : batch.collectives) {
    const Collective part = ChunkedNorm::FirstPartOf(call);
    name = table_.Choose(part).full_name();
    call.algorithm_id = part.algorithm_id;
  }
  if (!batch.one_sided.empty()) return "network/one_sided";
  return batch.transfers.empty() ? name : "network/channel";
}

Route NetTransport::ExplainRoute(const Collective& call) const {
  const Collective part = ChunkedNorm::FirstPartOf(call);
  return ChunkedNorm::Explain(
      call, table_.Explain(
                part, [](const Algorithm&) { return true; },
                [](const Algorithm&) {
                  return std::string("the ranks are on several machines");
                }));
}

}  // namespace coterie::cpu::net
