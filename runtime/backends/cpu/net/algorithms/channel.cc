// The algorithm `channel` across machines: each block goes straight from its
// sender to its receiver. Plain sends and receives report this name too.
#include "runtime/backends/cpu/common/writer.h"
#include "runtime/backends/cpu/net/net_algorithm.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::net {
namespace {

absl::Status SendEachBlock(Protocols& protocols, const CollectiveView& view) {
  COTERIE_RETURN_IF_ERROR(protocols.exchange.CompareCalls());
  if (IsPairwise(view.operation()))
    return protocols.transfers.Run(view.transfers(), Channel::kCollectives);

  std::vector<Transfer>& transfers = protocols.transfer_list;
  transfers.clear();
  const auto add = [&](int peer, bool is_send, ByteSpan block) {
    if (block.size == 0) return;
    transfers.push_back({{block.size, Operation::kTransfer, ElementType::kU8},
                         peer,
                         is_send,
                         block.data});
  };
  // Each rank starts with a different peer, so that no link gets all at once.
  const int rank = view.rank();
  const int num_ranks = view.num_ranks();
  for (int step = 1; step < num_ranks; ++step) {
    const int to = (rank + step) % num_ranks;
    const int from = (rank + num_ranks - step) % num_ranks;
    add(to, /*is_send=*/true, view.To(to));
    add(from, /*is_send=*/false, view.From(from));
  }
  COTERIE_RETURN_IF_ERROR(
      protocols.transfers.Run(transfers, Channel::kCollectives));
  Writer(view.fresh_output_size()).Copy(view.From(rank).data, view.To(rank));
  return absl::OkStatus();
}

const NetAlgorithm kNetChannel(
    {.name = "channel",
     .serves = [](Operation operation) { return !Reduces(operation); }},
    SendEachBlock);

}  // namespace
}  // namespace coterie::cpu::net
