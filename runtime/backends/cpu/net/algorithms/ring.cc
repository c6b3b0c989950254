// The algorithm `ring`: a broadcast or an all-gather in which each block passes
// from rank to rank around RankLayout's ring. So it enters and leaves each
// machine once, and a rank needs only two connections.
#include "runtime/backends/cpu/common/writer.h"
#include "runtime/backends/cpu/net/net_algorithm.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::net {
namespace {

absl::Status PassAroundRing(Protocols& protocols, const CollectiveView& view) {
  COTERIE_RETURN_IF_ERROR(protocols.exchange.CompareCalls());
  Messenger& messenger = protocols.messenger;
  const RankLayout& layout = messenger.layout();
  const int rank = view.rank();
  const int next = layout.RankAfter(rank, 1);
  const int previous = layout.RankAfter(rank, -1);
  const size_t piece = messenger.common_piece_size();
  const Writer writer(view.fresh_output_size());

  // The pieces of one block that move in a step. With two, the link carries one
  // piece while the rank works on the other.
  const size_t chunk = 2 * piece;
  for (size_t start = 0; start < view.longest(); start += chunk) {
    for (int step = 1; step < view.num_ranks(); ++step) {
      const ByteSpan sent = step == 1
                                ? view.To(rank)
                                : view.From(layout.RankAfter(rank, 1 - step));
      for (size_t at = start; at < start + chunk; at += piece) {
        COTERIE_RETURN_IF_ERROR(messenger.Send(next, sent.Part(at, piece)));
        if (step == 1)
          writer.Copy(view.From(rank).Part(at, piece).data,
                      sent.Part(at, piece));
      }
      // A piece that is passed on should stay in the cache until then.
      const bool is_last = step + 1 == view.num_ranks();
      const ByteSpan wanted = view.From(layout.RankAfter(rank, -step));
      for (size_t at = start; at < start + chunk; at += piece) {
        const ByteSpan output = wanted.Part(at, piece);
        COTERIE_RETURN_IF_ERROR(messenger.Receive(
            previous, output.size, [&](const std::byte* data) {
              const ByteSpan input = {const_cast<std::byte*>(data),
                                      output.size};
              is_last ? writer.Copy(output.data, input)
                      : Copy(output.data, input);
            }));
      }
    }
  }
  return absl::OkStatus();
}

const NetAlgorithm kRing({.name = "ring",
                          .serves =
                              [](Operation operation) {
                                return ReplicatesOutput(operation) &&
                                       !Reduces(operation);
                              }},
                         PassAroundRing);

}  // namespace
}  // namespace coterie::cpu::net
