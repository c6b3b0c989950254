// The single layer of validation: turns callers' arguments into a Batch.
#ifndef COTERIE_RUNTIME_COLLECTIVE_BATCH_BUILDER_H_
#define COTERIE_RUNTIME_COLLECTIVE_BATCH_BUILDER_H_

#include <cstddef>
#include <memory>

#include "absl/status/status.h"
#include "runtime/base/unshared_vector.h"
#include "runtime/collective/argument_checks.h"
#include "runtime/collective/batch.h"
#include "runtime/collective/calls.h"
#include "runtime/collective/window_table.h"

namespace coterie {

// Checks one rank's calls, once for all backends, and lowers them to a Batch. A
// permute becomes sends and receives, and whatever a rank sends to itself
// becomes a local copy. The builder involves no other rank. One thread at a
// time may use it, and `windows` must outlive it.
class BatchBuilder {
 public:
  // The lengths of the builder's lists, to roll back to.
  struct Mark {
    size_t collectives = 0;
    size_t blocks = 0;
    size_t listed_transfers = 0;
    size_t norms = 0;
    size_t transfers = 0;
    size_t copies = 0;
    size_t one_sided = 0;
    size_t dependent_outputs = 0;
    size_t sends_to_self = 0;
    size_t receives_from_self = 0;
    size_t windows = 0;

    bool operator==(const Mark&) const = default;
  };

  BatchBuilder(const WindowTable& windows, int rank, int num_ranks)
      : windows_(windows), rank_(rank), num_ranks_(num_ranks) {}

  // Each Add checks a call and appends it. After an error, the caller must roll
  // back to a mark that it took before the call.
  absl::Status Add(const AllReduceCall& call);
  absl::Status Add(const BroadcastCall& call);
  absl::Status Add(const ReduceScatterCall& call);
  absl::Status Add(const AllGatherCall& call);
  absl::Status Add(const ReduceCall& call);
  absl::Status Add(const BarrierCall& call);
  absl::Status Add(const PermuteCall& call);
  absl::Status Add(const SendCall& call);
  absl::Status Add(const RecvCall& call);
  // These calls take lists of buffers. They are defined in
  // batch_builder_lists.cc.
  absl::Status Add(const AllToAllCall& call);
  absl::Status Add(const GatherCall& call);
  absl::Status Add(const ScatterCall& call);
  absl::Status Add(const AllGatherVCall& call);
  absl::Status Add(const ReduceScatterVCall& call);
  absl::Status Add(const AllToAllVCall& call);
  // Defined in batch_builder_norm.cc.
  absl::Status Add(const AllReduceRmsNormCall& call);
  // Defined in batch_builder_one_sided.cc.
  absl::Status Add(const PutCall& call);
  absl::Status Add(const SignalCall& call);
  absl::Status Add(const WaitSignalCall& call);

  // Appends a copy without checking it. Copies run after the batch's
  // collectives and transfers.
  void AddCopy(const LocalCopy& copy);
  // Appends to Batch::dependent_outputs.
  void AddDependentOutput(ByteSpan output) {
    if (output.size != 0) batch_.dependent_outputs.push_back(output);
  }

  // Sets Batch::thunk and Batch::resources, which keep their values until the
  // next SetOrigin.
  void SetOrigin(const ThunkLabel& thunk, const Resources* resources) {
    batch_.thunk = thunk;
    batch_.resources = resources;
  }
  void SetTimeout(Duration timeout) { batch_.timeout = timeout; }

  Mark mark() const;
  void RollBack(const Mark& mark);
  void Clear() {
    batch_.collectives.clear();
    batch_.lists.blocks.clear();
    batch_.lists.transfers.clear();
    batch_.lists.norms.clear();
    batch_.transfers.clear();
    batch_.copies.clear();
    batch_.one_sided.clear();
    batch_.dependent_outputs.clear();
    sends_to_self_.clear();
    receives_from_self_.clear();
    if (!held_windows_.empty()) ReleaseWindows();
  }

  // Completes batch(), by pairing each of this rank's sends to itself with a
  // receive from itself. Each pair becomes a local copy.
  absl::Status Finish() {
    return sends_to_self_.empty() && receives_from_self_.empty()
               ? absl::OkStatus()
               : PairWithSelf();
  }
  // Like Finish, and also checks that no call of the group reads what another
  // writes.
  absl::Status FinishGroup();
  const Batch& batch() const { return batch_; }

 private:
  void AddCollective(Operation operation, Elements elements,
                     const std::byte* send, std::byte* recv,
                     int32_t reduction = 0, int32_t root = 0);
  static void AppendTransfer(UnsharedVector<Transfer>& list, Elements elements,
                             int peer, bool is_send, std::byte* data);
  absl::Status AddTransfer(Buffer buffer, Elements elements, int peer,
                           bool is_send);
  // Checks the peer and the signal of `call`, and appends it. `signals` may be
  // null.
  absl::Status AddOneSided(OneSided call, const Signals* signals,
                           int32_t signal);
  void MoveWaitsLast();
  absl::Status PairWithSelf();
  void NoticeWindows();
  // It is out of line to keep Clear short.
  [[gnu::noinline]] void ReleaseWindows() { held_windows_.clear(); }
  // Checks entry `index` of a list of buffers, or a lone buffer if `index` is
  // -1. Sets `block` to the bytes that the call uses, and adds them to
  // `extents_` for the check of overlaps.
  absl::Status CheckBlock(const Field& field, int index, Buffer buffer,
                          Elements elements, ByteSpan& block);
  // Checks `extents_` for overlaps, and adds the collective that owns the last
  // `num_ranks_` entries of Lists::blocks. `root` is as in Signature, so it is
  // the hash of the call's counts if they differ by rank.
  absl::Status AddBlocks(Operation operation, Elements elements,
                         int32_t reduction = 0, int32_t root = 0);
  // Adds a gather or a scatter. Each rank exchanges its `buffer` with its entry
  // of the root's `list`.
  absl::Status AddRootedBlocks(Operation operation, Buffer buffer,
                               const BufferList& list, Elements elements,
                               int32_t root);
  absl::Status CheckTargets(absl::Span<const int32_t> targets);

  const WindowTable& windows_;
  const int rank_;
  const int num_ranks_;
  Batch batch_;
  UnsharedVector<Transfer> sends_to_self_;
  UnsharedVector<Transfer> receives_from_self_;
  // Keeps the windows that the batch points to alive until it has been
  // launched.
  UnsharedVector<std::shared_ptr<const SymmetricMemory>> held_windows_;
  // Scratch space, which is reused so that a warm call allocates nothing.
  UnsharedVector<Extent> extents_;
  UnsharedVector<int32_t> sorted_targets_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_BATCH_BUILDER_H_
