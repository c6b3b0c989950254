// Detects ranks on different machines that hang because their calls differ.
#ifndef COTERIE_RUNTIME_FAULT_STALL_PROBE_H_
#define COTERIE_RUNTIME_FAULT_STALL_PROBE_H_

#include <cstdint>
#include <map>
#include <string>
#include <utility>

#include "absl/status/status.h"
#include "runtime/base/deadline.h"
#include "runtime/bootstrap/bootstrap_group.h"
#include "runtime/fault/posted_calls.h"

namespace coterie {

// Compares the calls of stalled launches through the store. A rank whose launch
// has stalled offers the launch's digest under a key for that launch. The store
// keeps the first offer, and each later rank compares its own digest with it.
//
// The key is dropped once the launch has ended, but a store may be unable to
// delete keys. So each probe doubles the time that the rank's next stall must
// last, and a rank writes only a few keys in its life. Not thread-safe.
class StallProbe {
 public:
  // The probe's keys start with `prefix`. A rank's first stall is probed once
  // it has lasted for `threshold`. `config` and `readers` must outlive the
  // probe.
  StallProbe(const BootstrapConfig& config, const PostedCallReaders& readers,
             std::string prefix, Duration threshold)
      : config_(config),
        readers_(readers),
        prefix_(std::move(prefix)),
        first_threshold_(threshold) {}

  // Probes the local ranks that have stalled. Call it periodically. Returns an
  // error, which blames no rank, if the digests differ. Returns OK while the
  // store is down.
  absl::Status Poll();

 private:
  struct Watch {
    Duration threshold;
    uint64_t launch = 0;
    Deadline probe_time{kForever};
    std::string key;  // Of the latest probe, until its launch has ended.
  };

  absl::Status ProbeRank(int rank);

  const BootstrapConfig& config_;
  const PostedCallReaders& readers_;
  const std::string prefix_;
  const Duration first_threshold_;
  std::map<int, Watch> by_rank_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_FAULT_STALL_PROBE_H_
