// The algorithm `two_shot` across machines: an all-to-all, a reduction in rank
// order, and an all-gather. Each rank reduces one share of the message, and the
// ranks that want that share get it. A reduce-scatter needs no second step.
#include <algorithm>

#include "runtime/backends/cpu/common/writer.h"
#include "runtime/backends/cpu/net/net_algorithm.h"
#include "runtime/backends/cpu/net/running_reduction.h"
#include "runtime/base/ranges.h"
#include "runtime/base/status_macros.h"

namespace coterie::cpu::net {
namespace {

// One rank's part in one call. Shares move a piece at a time.
class ShareReducer {
 public:
  ShareReducer(Protocols& protocols, const CollectiveView& view)
      : messenger_(protocols.messenger),
        view_(view),
        rank_(view.rank()),
        num_ranks_(view.num_ranks()),
        scatters_(Scatters(view.operation())),
        is_for_root_of_two_(HasRoot(view.operation()) && num_ranks_ == 2),
        share_(scatters_ || is_for_root_of_two_
                   ? view.longest()
                   : RoundUp(CeilDiv<size_t>(view.longest(), num_ranks_),
                             kCacheLine)),
        piece_(messenger_.common_piece_size()),
        reduction_(view.signature(), num_ranks_),
        writer_(view.fresh_output_size()) {
    const size_t total_size = reduction_.TotalSizeFor(piece_);
    if (protocols.scratch.size() < total_size + piece_)
      protocols.scratch.resize(total_size + piece_);
    total_ = protocols.scratch.data();
    result_ = total_ + total_size;
  }

  // Inputs run one piece ahead and results one behind, so that no rank waits
  // for a round trip.
  absl::Status Run() {
    COTERIE_RETURN_IF_ERROR(SendInputs(0));
    size_t at = 0;
    for (; at < share_; at += piece_) {
      COTERIE_RETURN_IF_ERROR(SendInputs(at + piece_));
      COTERIE_ASSIGN_OR_RETURN(const ByteSpan result, ReduceOwnPiece(at));
      if (scatters_) continue;
      if (at != 0) COTERIE_RETURN_IF_ERROR(ReceiveResults(at - piece_));
      COTERIE_RETURN_IF_ERROR(SendResult(result));
    }
    return scatters_ || at == 0 ? absl::OkStatus()
                                : ReceiveResults(at - piece_);
  }

 private:
  // Returns the share that `owner` reduces, of a whole input or output. The
  // root of two ranks takes it all, which saves sending a result.
  ByteSpan ShareOf(ByteSpan whole, int owner) const {
    if (!is_for_root_of_two_) return whole.Part(owner * share_, share_);
    return owner == view_.signature().root ? whole : ByteSpan{};
  }

  ByteSpan InputFor(int owner, size_t at) const {
    const ByteSpan whole = {const_cast<std::byte*>(view_.call().send),
                            view_.longest()};
    return (scatters_ ? view_.To(owner) : ShareOf(whole, owner))
        .Part(at, piece_);
  }

  // Empty if this rank does not want the result.
  ByteSpan OutputFrom(int owner, size_t at) const {
    const ByteSpan whole = view_.From(rank_);
    return (scatters_ ? whole : ShareOf(whole, owner)).Part(at, piece_);
  }

  absl::Status SendInputs(size_t at) {
    for (int step = 1; step < num_ranks_; ++step) {
      const int peer = (rank_ + step) % num_ranks_;
      COTERIE_RETURN_IF_ERROR(messenger_.Send(peer, InputFor(peer, at)));
    }
    return absl::OkStatus();
  }

  // Each input is added as it comes off the network. This rank's own goes with
  // the input before it, or on rank 0 with the one after it.
  absl::StatusOr<ByteSpan> ReduceOwnPiece(size_t at) {
    const ByteSpan own = InputFor(rank_, at);
    const ByteSpan output = OutputFrom(rank_, at);
    std::byte* const result = output.size != 0 ? output.data : result_;
    const std::byte* total = nullptr;
    for (int peer = 0; peer < num_ranks_; ++peer) {
      if (peer == rank_) continue;
      COTERIE_RETURN_IF_ERROR(
          messenger_.Receive(peer, own.size, [&](const std::byte* input) {
            const std::byte* inputs[2];
            size_t count = 0;
            if (rank_ == 0 && peer == 1) inputs[count++] = own.data;
            inputs[count++] = input;
            if (rank_ == peer + 1) inputs[count++] = own.data;
            const bool is_last =
                (rank_ == peer + 1 ? rank_ : peer) == num_ranks_ - 1;
            reduction_.Add(total, {inputs, count}, is_last,
                           is_last ? result : total_, own.size);
          }));
      total = total_;
    }
    return ByteSpan{result, own.size};
  }

  absl::Status SendResult(ByteSpan result) {
    for (int step = 1; step < num_ranks_; ++step) {
      const int peer = (rank_ + step) % num_ranks_;
      if (!HasRoot(view_.operation()) || peer == view_.signature().root)
        COTERIE_RETURN_IF_ERROR(messenger_.Send(peer, result));
    }
    return absl::OkStatus();
  }

  absl::Status ReceiveResults(size_t at) {
    for (int step = 1; step < num_ranks_; ++step) {
      const int peer = (rank_ + num_ranks_ - step) % num_ranks_;
      const ByteSpan output = OutputFrom(peer, at);
      COTERIE_RETURN_IF_ERROR(
          messenger_.Receive(peer, output.size, [&](const std::byte* result) {
            writer_.Copy(output.data,
                         {const_cast<std::byte*>(result), output.size});
          }));
    }
    return absl::OkStatus();
  }

  Messenger& messenger_;
  const CollectiveView& view_;
  const int rank_;
  const int num_ranks_;
  const bool scatters_;
  const bool is_for_root_of_two_;
  const size_t share_;  // The longest.
  const size_t piece_;
  const RunningReduction reduction_;
  const Writer writer_;
  std::byte* total_;
  std::byte* result_;  // For a result that this rank only passes on.
};

const NetAlgorithm kNetTwoShot({.name = "two_shot", .serves = Reduces},
                               [](Protocols& protocols,
                                  const CollectiveView& view) {
                                 COTERIE_RETURN_IF_ERROR(
                                     protocols.exchange.CompareCalls());
                                 return ShareReducer(protocols, view).Run();
                               });

}  // namespace
}  // namespace coterie::cpu::net
