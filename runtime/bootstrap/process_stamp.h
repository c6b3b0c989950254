#ifndef COTERIE_RUNTIME_BOOTSTRAP_PROCESS_STAMP_H_
#define COTERIE_RUNTIME_BOOTSTRAP_PROCESS_STAMP_H_

#include <sys/types.h>

#include <cstdint>
#include <string>

#include "absl/strings/string_view.h"

namespace coterie {

enum class Liveness : uint8_t {
  kAlive,  // A stopped process is alive too.
  kEnded,
  kUnknown,  // The process is on another machine, or in another container.
};

// Names a process in what it leaves in a store, so that a later reader can tell
// whether the process still runs, even if its id has been given to another.
class ProcessStamp {
 public:
  static ProcessStamp OfThisProcess();
  // Takes any text. The liveness of what is no stamp is unknown.
  static ProcessStamp Parse(absl::string_view text);

  // Made of letters, digits and "-".
  std::string ToString() const;
  pid_t id() const { return id_; }
  Liveness liveness() const;

  bool operator==(const ProcessStamp&) const = default;

 private:
  // Equal for processes to which the two numbers below mean the same.
  std::string id_space_;
  pid_t id_ = 0;
  uint64_t start_time_ = 0;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_PROCESS_STAMP_H_
