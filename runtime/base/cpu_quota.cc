// Finds a process's cgroups, and reads their CPU quotas.
#include "runtime/base/cpu_quota.h"

#include <unistd.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "absl/strings/string_view.h"
#include "absl/strings/strip.h"
#include "runtime/base/per_process.h"

namespace coterie {
namespace {

// Returns "" for a file that cannot be read, as in a sandbox.
std::string ReadKernelFile(const std::string& path) {
  std::string text;
  std::getline(std::ifstream(path), text, '\0');
  return text;
}

bool ListsCpuController(absl::string_view list) {
  return absl::StrContains(absl::StrCat(",", list, ","), ",cpu,");
}

// A place where part of the cgroups that can have a CPU quota are visible.
struct CgroupMount {
  bool is_v2;
  std::string root;  // The cgroup that the folder shows, with no final slash.
  std::string folder;
};

// proc(5) describes the lines of mountinfo.
std::optional<CgroupMount> ParseCgroupMount(absl::string_view line) {
  const std::vector<absl::string_view> fields = absl::StrSplit(line, ' ');
  // The file system's type, source and options follow a dash.
  const auto dash = std::ranges::find(fields, "-");
  if (dash - fields.begin() < 6 || fields.end() - dash < 4) return std::nullopt;
  CgroupMount mount = {.is_v2 = dash[1] == "cgroup2"};
  if (!mount.is_v2 && (dash[1] != "cgroup" || !ListsCpuController(dash[3])))
    return std::nullopt;
  // Spaces and backslashes in the paths are written as octal escapes.
  if (!absl::CUnescape(absl::StripSuffix(fields[3], "/"), &mount.root) ||
      !absl::CUnescape(fields[4], &mount.folder))
    return std::nullopt;
  return mount;
}

// Returns the path of the process's cgroup below `mount`, with no final slash.
// Each line of `cgroups` is "id:controllers:path", with no controllers in v2.
std::optional<absl::string_view> FindOwnCgroup(absl::string_view cgroups,
                                               const CgroupMount& mount) {
  for (const absl::string_view line : absl::StrSplit(cgroups, '\n')) {
    const std::vector<absl::string_view> fields =
        absl::StrSplit(line, absl::MaxSplits(':', 2));
    if (fields.size() != 3 ||
        !(mount.is_v2 ? fields[1].empty() : ListsCpuController(fields[1])))
      continue;
    absl::string_view path = absl::StripSuffix(fields[2], "/");
    // A path that starts with "/.." lies outside the cgroup namespace.
    if (absl::ConsumePrefix(&path, mount.root) &&
        (path.empty() || path[0] == '/') && !absl::StartsWith(path, "/.."))
      return path;
  }
  return std::nullopt;
}

// A cgroup with no quota has "max" in v2, and -1 in v1.
std::optional<double> ReadQuotaOfCgroup(const std::string& folder, bool is_v2) {
  const std::string text =
      is_v2 ? ReadKernelFile(folder + "/cpu.max")
            : absl::StrCat(ReadKernelFile(folder + "/cpu.cfs_quota_us"), " ",
                           ReadKernelFile(folder + "/cpu.cfs_period_us"));
  const std::vector<absl::string_view> words =
      absl::StrSplit(text, ' ', absl::SkipWhitespace());
  int64_t quota = 0;
  int64_t period = 0;
  if (words.size() != 2 || !absl::SimpleAtoi(words[0], &quota) ||
      !absl::SimpleAtoi(words[1], &period) || quota <= 0 || period <= 0)
    return std::nullopt;
  return static_cast<double>(quota) / static_cast<double>(period);
}

struct OwnCpuQuota {
  std::optional<double> cores = ReadCpuQuota("/proc/self");
  // A quota of all the machine's cores is never used up.
  bool can_run_out =
      cores.has_value() &&
      *cores < static_cast<double>(sysconf(_SC_NPROCESSORS_ONLN));
};

}  // namespace

std::optional<double> ReadCpuQuota(const std::string& process_folder) {
  const std::string cgroups = ReadKernelFile(process_folder + "/cgroup");
  const std::string mounts = ReadKernelFile(process_folder + "/mountinfo");
  std::optional<double> smallest;
  for (const absl::string_view line : absl::StrSplit(mounts, '\n')) {
    const std::optional<CgroupMount> mount = ParseCgroupMount(line);
    if (!mount.has_value()) continue;
    const std::optional<absl::string_view> own = FindOwnCgroup(cgroups, *mount);
    if (!own.has_value()) continue;
    for (absl::string_view path = *own;;
         path = path.substr(0, path.rfind('/'))) {
      const std::optional<double> cores =
          ReadQuotaOfCgroup(absl::StrCat(mount->folder, path), mount->is_v2);
      if (cores.has_value())
        smallest = std::min(*cores, smallest.value_or(*cores));
      if (path.empty()) break;
    }
  }
  return smallest;
}

void SpinPolicy::NoteRanksOnMachine(int num_ranks) {
  const OwnCpuQuota& quota = PerProcess<OwnCpuQuota>();
  if (quota.can_run_out && *quota.cores < num_ranks) may_spin_ = false;
}

}  // namespace coterie
