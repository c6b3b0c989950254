#ifndef COTERIE_RUNTIME_BOARD_LOGBOOK_H_
#define COTERIE_RUNTIME_BOARD_LOGBOOK_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "absl/strings/string_view.h"
#include "runtime/board/wait_state.h"
#include "runtime/core/batch.h"
#include "runtime/core/flight_log.h"

namespace coterie {

// What one rank has asked for, in memory that the machine's other ranks can
// read. A view. One thread at a time records, which allocates nothing.
class Logbook {
 public:
  // The memory is zeroed, and aligned to 128.
  static size_t SizeFor(size_t num_ranks);

  Logbook(std::byte* memory, int rank)
      : page_(reinterpret_cast<Page*>(memory)), rank_(rank) {}

  void Record(const Batch& batch) const;
  // A collective call that the ranks make on the host.
  void RecordMeeting(absl::string_view function) const;

  // This rank's part in the next vote of all ranks. Gives the vote's number.
  uint64_t CastBallot(bool yes) const;

  // The rest are thread-safe.

  // Nothing until it has been cast.
  std::optional<bool> ballot(uint64_t number) const;

  // Replays are not recorded, so from now on the counts may be too low.
  void NoteGraph() const { page_->has_graphs = true; }
  bool has_graphs() const { return page_->has_graphs; }

  // What the rank is waiting for at this moment.
  WaitState& waits() const { return page_->waits; }
  // Whether the rank's stream has been seen waiting inside NCCL.
  void set_is_waiting(bool value) const { waits().set_is_in_nccl(value); }
  bool is_waiting() const { return waits().is_in_nccl(); }

  uint64_t num_collectives() const { return page_->num_collectives; }
  uint64_t num_meetings() const { return page_->num_meetings; }
  uint64_t num_sends(int peer) const { return TrafficWith(peer).num_sends; }
  uint64_t num_receives(int peer) const {
    return TrafficWith(peer).num_receives;
  }
  const FlightLog& calls() const { return page_->calls; }

  // Whether this rank has made a call that needs one that `other` has not.
  bool IsAheadOf(const Logbook& other) const;

 private:
  struct Page {
    std::atomic<uint64_t> num_collectives;
    std::atomic<uint64_t> num_meetings;
    std::atomic<uint64_t> num_ballots;
    std::atomic<uint64_t> ballots[2];
    std::atomic<bool> has_graphs;
    WaitState waits;
    FlightLog calls;
  };
  // After the page comes one for each rank.
  struct Traffic {
    std::atomic<uint64_t> num_sends;
    std::atomic<uint64_t> num_receives;
  };

  Traffic& TrafficWith(int peer) const {
    return reinterpret_cast<Traffic*>(page_ + 1)[peer];
  }

  Page* page_;
  int rank_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOARD_LOGBOOK_H_
