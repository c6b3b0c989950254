// Builds process stamps, and checks them against /proc.
#include "runtime/bootstrap/process_stamp.h"

#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#include <vector>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "runtime/base/digest.h"
#include "runtime/base/per_process.h"
#include "runtime/bootstrap/identity.h"
#include "runtime/bootstrap/process_status.h"

namespace coterie {
namespace {

std::string StampIdSpace() {
  // Virtual machines that are copies of one snapshot have the same boot id.
  utsname system{};
  uname(&system);
  // A time namespace shifts the start times that its processes read.
  struct stat clocks{};
  stat("/proc/self/ns/time", &clocks);
  const std::string boot_id = BootId();
  return HexDigest(absl::StrCat(boot_id.empty() ? ProcessName() : boot_id, "/",
                                system.nodename, "/", ProcessIdSpace(), "/",
                                clocks.st_ino));
}

}  // namespace

ProcessStamp ProcessStamp::OfThisProcess() {
  struct Own {
    std::string id_space = StampIdSpace();
    uint64_t start_time = StartTimeOf(getpid());
  };
  const Own& own = PerProcess<Own>();
  ProcessStamp stamp;
  stamp.id_space_ = own.id_space;
  stamp.id_ = getpid();
  stamp.start_time_ = own.start_time;
  return stamp;
}

ProcessStamp ProcessStamp::Parse(absl::string_view text) {
  const std::vector<std::string> parts = absl::StrSplit(text, '-');
  ProcessStamp stamp;
  if (parts.size() != 3 || !absl::SimpleAtoi(parts[1], &stamp.id_) ||
      !absl::SimpleAtoi(parts[2], &stamp.start_time_))
    return {};
  stamp.id_space_ = parts[0];
  return stamp;
}

std::string ProcessStamp::ToString() const {
  return absl::StrCat(id_space_, "-", id_, "-", start_time_);
}

Liveness ProcessStamp::liveness() const {
  if (id_space_ != OfThisProcess().id_space_) return Liveness::kUnknown;
  if (HasVanished(id_)) return Liveness::kEnded;
  const uint64_t start_time = StartTimeOf(id_);
  if (start_time == 0 || start_time_ == 0) return Liveness::kUnknown;
  return start_time == start_time_ ? Liveness::kAlive : Liveness::kEnded;
}

}  // namespace coterie
