// Opens libucp, and finds its functions.
#include "runtime/backends/cpu/net/ucx/library.h"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <list>
#include <map>
#include <mutex>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/base/exit_hook.h"
#include "runtime/base/per_process.h"
#include "runtime/base/shared_library.h"
#include "runtime/base/status_macros.h"

namespace coterie::ucx {
namespace {

// While it is being loaded, UCX takes over signals and patches the code of
// mmap, unless these variables forbid that. It has no other switch for them. It
// would also print an error on standard output for a peer that has just left.
constexpr const char* kLoadSettings[] = {
    "UCX_HANDLE_ERRORS=none", "UCX_DEBUG_SIGNO=0", "UCX_MEM_EVENTS=n",
    "UCX_LOG_LEVEL=fatal"};

std::string VariableOf(const char* setting) {
  return {setting, std::strchr(setting, '=')};
}

struct LoadedLibraries {
  std::mutex mutex;
  std::map<std::string, Library> by_path;
  // Never freed, since another thread's getenv may still be reading one.
  std::list<std::vector<char*>> environments;
};

// Opens the library with kLoadSettings in the environment, except for those
// that the user has set. setenv could free the list of variables under another
// thread's getenv, so this swaps in a longer copy of the list instead.
absl::StatusOr<SharedLibrary> OpenWithSettings(const std::string& name,
                                               std::vector<char*>& longer) {
  char** const original = environ;
  for (char** entry = original; entry != nullptr && *entry != nullptr; ++entry)
    longer.push_back(*entry);
  std::vector<std::string> added;
  for (const char* setting : kLoadSettings) {
    if (std::getenv(VariableOf(setting).c_str()) != nullptr) continue;
    added.push_back(VariableOf(setting));
    longer.push_back(const_cast<char*>(setting));
  }
  longer.push_back(nullptr);
  const std::vector<char*> as_made = longer;

  environ = longer.data();
  absl::StatusOr<SharedLibrary> library = SharedLibrary::Open(name);
  if (environ == longer.data() && longer == as_made) {
    environ = original;
  } else {
    // Another thread has changed a variable meanwhile, and its change must
    // stay.
    for (const std::string& variable : added) unsetenv(variable.c_str());
  }
  return library;
}

absl::StatusOr<Library> FindFunctions(const SharedLibrary& file) {
  Library library = {};
#define COTERIE_FIND(name, Result, parameters) \
  COTERIE_RETURN_IF_ERROR(file.Find(#name, library.name));
  COTERIE_FOR_EACH_UCX_FUNCTION(COTERIE_FIND)
#undef COTERIE_FIND
  unsigned major = 0;
  unsigned release = 0;
  library.ucp_get_version(&major, &library.minor_version, &release);
  library.version =
      absl::StrCat(major, ".", library.minor_version, ".", release);
  if (major == 1 && library.minor_version >= Library::kOldestMinorVersion)
    return library;
  return absl::UnavailableError(
      absl::StrCat(file.path(), " is version ", library.version));
}

}  // namespace

absl::StatusOr<const Library*> Library::Load(const std::string& path) {
  auto& loaded = PerProcess<LoadedLibraries>();
  const std::scoped_lock lock(loaded.mutex);
  if (const auto known = loaded.by_path.find(path);
      known != loaded.by_path.end())
    return &known->second;
  const absl::StatusOr<SharedLibrary> file = OpenWithSettings(
      path.empty() ? "libucp.so.0" : path, loaded.environments.emplace_back());
  absl::StatusOr<Library> library =
      file.ok() ? FindFunctions(*file) : file.status();
  if (!library.ok()) {
    return absl::FailedPreconditionError(absl::StrCat(
        "several machines need UCX 1.", kOldestMinorVersion,
        " or later, for CPU ranks or for a launcher's job: ",
        library.status().message(),
        ". Install the package libucx0 (Debian, Ubuntu) or ucx (Fedora, "
        "conda-forge), or the Python package's extra, coterie[ucx]. The option "
        "ucx_library names "
        "a libucp.so.0 that is elsewhere"));
  }
  // Cliques must have closed their workers before UCX's own exit handlers run.
  PutExitHooksFirst();
  return &loaded.by_path.emplace(path, *std::move(library)).first->second;
}

absl::Status Library::Check(Status status, absl::string_view action) const {
  if (status == Status::kOk) return absl::OkStatus();
  return absl::InternalError(absl::StrCat("UCX ", version, " cannot ", action,
                                          ": ", ucs_status_string(status)));
}

}  // namespace coterie::ucx
