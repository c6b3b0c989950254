// The flight recorder's entries, and the ring buffer that holds them.
#ifndef COTERIE_RUNTIME_FAULT_FLIGHT_RECORDER_CALL_RING_H_
#define COTERIE_RUNTIME_FAULT_FLIGHT_RECORDER_CALL_RING_H_

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <vector>

#include "absl/strings/string_view.h"
#include "runtime/collective/one_sided.h"
#include "runtime/collective/signature.h"

namespace coterie {

// One call that a rank has made. Each call in a group has its own entry.
struct FlightEntry {
  enum class Kind : uint16_t {
    kCollective,
    kSend,
    kRecv,
    kHostCall,
    kPut,
    kSignal,
    kWaitSignal
  };

  bool is_one_sided() const { return kind >= Kind::kPut; }
  OneSided::Kind one_sided_kind() const {
    return static_cast<OneSided::Kind>(static_cast<int>(kind) -
                                       static_cast<int>(Kind::kPut));
  }
  static Kind KindOf(OneSided::Kind kind) {
    return static_cast<Kind>(static_cast<int>(Kind::kPut) +
                             static_cast<int>(kind));
  }

  absl::string_view label() const { return {label_bytes, label_size}; }
  // Truncates `text` if it does not fit, and pads it with zeros.
  void set_label(absl::string_view text) {
    std::memset(label_bytes, 0, sizeof label_bytes);
    label_size = text.copy(label_bytes, sizeof label_bytes);
  }

  // Returns text such as "collective 5, all_reduce(f32, count 10, sum)".
  std::string ToString() const;

  int64_t unix_time_ns;
  // The call's number, counted from 1. Collectives, host calls and one-sided
  // calls are counted separately, and transfers separately for each peer and
  // direction.
  uint64_t sequence;
  // In a one-sided call, `count` is a put's elements or a wait's raises, `root`
  // is the signal, and `recv` is a put's offset.
  Signature signature;
  int64_t thunk_id = -1;
  int32_t peer;
  Kind kind;
  uint16_t label_size;
  // The annotation of the thunk that made the call, or a host call's function.
  char label_bytes[56];
};

// A rank's latest calls, in memory that other processes may share. Zeroed
// memory is a valid, empty ring. One thread writes, and any thread may read.
// Neither waits.
class CallRing {
 public:
  static constexpr uint64_t kCapacity = 256;

  // Overwrites the oldest entry if the ring is full. Allocates nothing.
  void Append(const FlightEntry& entry);

  // Returns up to `count` of the latest entries, oldest first. An entry that is
  // being overwritten is left out.
  std::vector<FlightEntry> Latest(uint64_t count = kCapacity) const;

 private:
  static constexpr size_t kNumWords = sizeof(FlightEntry) / sizeof(uint64_t);

  struct alignas(128) Cell {
    // The entry's position in the order of Append, counted from 1. It is 0
    // while the cell is being written.
    std::atomic<uint64_t> stamp;
    std::atomic<uint64_t> words[kNumWords];
  };

  std::atomic<uint64_t> num_entries_;
  Cell cells_[kCapacity];
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_FLIGHT_RECORDER_CALL_RING_H_
