// The record of each rank's calls, which explains hangs and failures
// afterwards.
#ifndef COTERIE_RUNTIME_FAULT_FLIGHT_RECORDER_FLIGHT_RECORDER_H_
#define COTERIE_RUNTIME_FAULT_FLIGHT_RECORDER_FLIGHT_RECORDER_H_

#include <atomic>
#include <cstddef>
#include <cstdint>

#include "absl/strings/string_view.h"
#include "runtime/collective/batch.h"
#include "runtime/fault/flight_recorder/call_ring.h"

namespace coterie {

// The counts of one rank's calls, and its latest calls, in memory that the
// machine's other ranks can read. This object is a view, and NodeState owns the
// memory. Only one thread at a time may record. Recording allocates nothing.
class FlightRecorder {
 public:
  // Returns the size of one recorder's memory, in a clique of `num_ranks`. That
  // memory must start out zeroed, and be aligned to 128 bytes.
  static size_t SizeFor(size_t num_ranks);

  explicit FlightRecorder(std::byte* memory)
      : page_(reinterpret_cast<Page*>(memory)) {}

  void Record(const Batch& batch) const;
  // Records a host call: a collective call that blocks the calling thread and
  // uses no stream, such as a split or a registration.
  void RecordHostCall(absl::string_view function) const;

  // The remaining methods are thread-safe.

  // Notes that a CUDA graph has captured one of the rank's calls. Replays are
  // not recorded, so from now on the counts may be too low.
  void NoteGraph() const { page_->has_graphs = true; }
  bool has_graphs() const { return page_->has_graphs; }

  uint64_t num_collectives() const { return page_->num_collectives; }
  uint64_t num_host_calls() const { return page_->num_host_calls; }
  uint64_t num_sends(int peer) const { return TrafficWith(peer).num_sends; }
  uint64_t num_receives(int peer) const {
    return TrafficWith(peer).num_receives;
  }
  const CallRing& calls() const { return page_->calls; }

 private:
  struct Page {
    std::atomic<uint64_t> num_collectives;
    std::atomic<uint64_t> num_host_calls;
    std::atomic<uint64_t> num_one_sided_calls;
    std::atomic<bool> has_graphs;
    CallRing calls;
  };
  // The Page is followed in memory by one Traffic for each rank of the clique.
  struct Traffic {
    std::atomic<uint64_t> num_sends;
    std::atomic<uint64_t> num_receives;
  };

  Traffic& TrafficWith(int peer) const {
    return reinterpret_cast<Traffic*>(page_ + 1)[peer];
  }

  Page* page_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_FLIGHT_RECORDER_FLIGHT_RECORDER_H_
