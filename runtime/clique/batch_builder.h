#ifndef COTERIE_RUNTIME_CLIQUE_BATCH_BUILDER_H_
#define COTERIE_RUNTIME_CLIQUE_BATCH_BUILDER_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/status.h"
#include "runtime/clique/argument_checks.h"
#include "runtime/clique/calls.h"
#include "runtime/clique/window_table.h"
#include "runtime/core/batch.h"
#include "runtime/core/communicator.h"

namespace coterie {

// Checks one rank's calls, once for all backends, and turns them into a Batch.
// A permute becomes transfers, and whatever a rank sends itself becomes a copy.
class BatchBuilder {
 public:
  // How much has been added.
  struct Mark {
    size_t collectives = 0;
    size_t blocks = 0;
    size_t transfers = 0;
    size_t copies = 0;
    size_t sends_to_self = 0;
    size_t receives_from_self = 0;
    size_t windows = 0;

    bool operator==(const Mark&) const = default;
  };

  BatchBuilder(const Communicator& communicator, const WindowTable& windows,
               int rank, int num_ranks)
      : communicator_(communicator),
        windows_(windows),
        rank_(rank),
        num_ranks_(num_ranks) {}

  // After an error, roll back to a mark taken before the call.
  absl::Status Add(const AllReduceCall& call);
  absl::Status Add(const BroadcastCall& call);
  absl::Status Add(const ReduceScatterCall& call);
  absl::Status Add(const AllGatherCall& call);
  absl::Status Add(const AllToAllCall& call);
  absl::Status Add(const PermuteCall& call);
  absl::Status Add(const SendCall& call);
  absl::Status Add(const RecvCall& call);

  // Unchecked. Copies run after the batch's collectives and transfers.
  void AddCopy(const LocalCopy& copy);

  // As in Batch. They stand until set again.
  void SetOrigin(const ThunkLabel& thunk, const Resources* resources) {
    batch_.thunk = thunk;
    batch_.resources = resources;
  }

  Mark mark() const;
  void RollBack(const Mark& mark);

  // Pairs this rank's sends to itself with its receives, which completes
  // batch().
  absl::Status Finish();
  const Batch& batch() const { return batch_; }

 private:
  absl::Status AddCollective(const Signature& signature, const std::byte* send,
                             std::byte* recv);
  absl::Status AddTransfer(Buffer buffer, Elements elements, int peer,
                           bool is_send);
  void NoticeWindows();
  absl::Status CheckBlocksDisjoint();
  absl::Status CheckTargets(absl::Span<const int32_t> targets);

  const Communicator& communicator_;
  const WindowTable& windows_;
  const int rank_;
  const int num_ranks_;
  Batch batch_;
  std::vector<Transfer> sends_to_self_;
  std::vector<Transfer> receives_from_self_;
  // Those that the batch points to, until it has been launched.
  std::vector<std::shared_ptr<const SymmetricMemory>> held_windows_;
  // Kept only for their memory.
  std::vector<Extent> sorted_blocks_;
  std::vector<int32_t> sorted_targets_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_BATCH_BUILDER_H_
