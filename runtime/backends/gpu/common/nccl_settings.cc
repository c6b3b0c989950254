// Looks for a variable in the environment and in NCCL's configuration files.
#include "runtime/backends/gpu/common/nccl_settings.h"

#include <cerrno>
#include <cstdlib>
#include <fstream>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "runtime/base/posix.h"

namespace coterie::gpu {
namespace {

std::vector<std::string> NcclConfigurationFiles() {
  std::vector<std::string> paths;
  const char* named = std::getenv("NCCL_CONF_FILE");
  if (named != nullptr && *named != 0) {
    paths.emplace_back(named);
  } else {
    // NCCL takes the home folder from HOME since 2.30, and from the password
    // database before that. The database may be remote, so it is asked once.
    static const auto& account_home =
        *new std::string(HomeFolderOfAccount("").value_or(""));
    const char* home = std::getenv("HOME");
    if (home != nullptr) paths.push_back(absl::StrCat(home, "/.nccl.conf"));
    if (!account_home.empty() && (home == nullptr || account_home != home))
      paths.push_back(absl::StrCat(account_home, "/.nccl.conf"));
  }
  paths.emplace_back("/etc/nccl.conf");
  return paths;
}

// NCCL ignores a line that has a space before or after the name, so this
// function must ignore it too.
std::optional<NcclSetting> FindInNcclFiles(absl::string_view name) {
  for (const std::string& path : NcclConfigurationFiles()) {
    std::ifstream file(path);
    for (std::string line; std::getline(file, line);) {
      absl::string_view rest = absl::StripSuffix(line, "\r");
      if (absl::ConsumePrefix(&rest, name) && absl::ConsumePrefix(&rest, "="))
        return NcclSetting{std::string(rest), path};
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<int64_t> NcclSetting::AsInteger() const {
  if (value.empty()) return std::nullopt;
  errno = 0;
  const int64_t number = std::strtoll(value.c_str(), nullptr, /*base=*/0);
  if (errno != 0) return std::nullopt;
  return number;
}

std::optional<NcclSetting> FindNcclSetting(absl::string_view name) {
  std::optional<NcclSetting> in_file = FindInNcclFiles(name);
  const char* variable = std::getenv(std::string(name).c_str());
  // NCCL copies its files into the environment when it starts. So if both have
  // the same value, the file is the place to name.
  if (variable == nullptr || (in_file && in_file->value == variable))
    return in_file;
  return NcclSetting{variable, "the environment"};
}

}  // namespace coterie::gpu
