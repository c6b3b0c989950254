// Loads the real NCCL, and finds its functions.
#include "clients/nccl/real_library.h"

#include <dlfcn.h>

#include <vector>

#include "clients/nccl/errors.h"
#include "clients/nccl/library_search.h"
#include "clients/nccl/log.h"
#include "clients/nccl/variables.h"

namespace coterie::drop_in {
namespace {

struct RealLibrary {
  void* handle = nullptr;
  std::string path;
  int version = 0;
  std::string description;
};

RealLibrary DescribeLibrary(void* handle, const std::string& path) {
  RealLibrary library = {handle, path};
  if (void* get_version = dlsym(handle, "ncclGetVersion"))
    reinterpret_cast<decltype(&ncclGetVersion)>(get_version)(&library.version);
  if (library.version < NCCL_VERSION(2, 18, 0))
    throw Error(ncclInvalidUsage, path + " is not NCCL 2.18 or later");
  library.description = "NCCL " + std::to_string(library.version / 10000) +
                        "." + std::to_string(library.version / 100 % 100) +
                        "." + std::to_string(library.version % 100) + " from " +
                        path;
  Log(COTERIE_LOG_INFO, "standing in for " + library.description);
  return library;
}

RealLibrary LoadRealLibrary() {
  const std::string named = PathVariable("COTERIE_NCCL_LIBRARY");
  std::string problem;
  for (const std::string& path :
       named.empty() ? ListNcclCandidates() : std::vector{named}) {
    void* const handle = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle == nullptr) {
      // The linker too passes over a file that it cannot use, such as one for
      // another processor.
      if (problem.empty()) problem = std::string(" (") + dlerror() + ")";
    } else if (dlsym(handle, "CoterieRealNcclPath") == nullptr) {
      return DescribeLibrary(handle, path);
    } else if (!named.empty()) {
      problem = " (" + named + " is the drop-in itself)";
    }
  }
  throw Error(ncclSystemError,
              "cannot find the real NCCL" + problem +
                  "; set COTERIE_NCCL_LIBRARY to the path of its libnccl.so.2");
}

const RealLibrary& TheRealLibrary() {
  static const auto& library = *new RealLibrary(LoadRealLibrary());
  return library;
}

}  // namespace

const std::string& RealPath() { return TheRealLibrary().path; }

bool HasReal(const char* function) {
  return dlsym(TheRealLibrary().handle, function) != nullptr;
}

void* FindReal(const char* function) {
  const RealLibrary& library = TheRealLibrary();
  if (void* found = dlsym(library.handle, function)) return found;
  throw Error(ncclInvalidUsage, library.description + " has no " + function);
}

int RealVersion() {
  try {
    return TheRealLibrary().version;
  } catch (const Error&) {
    return 0;
  }
}

void ThrowIfRealError(ncclResult_t result, const char* function) {
  if (result == ncclSuccess || result == ncclInProgress) return;
  const std::string detail = COTERIE_REAL(ncclGetLastError)(nullptr);
  throw Error(result, std::string("NCCL failed in ") + function + ": " +
                          COTERIE_REAL(ncclGetErrorString)(result) +
                          (detail.empty() ? "" : "; ") + detail);
}

}  // namespace coterie::drop_in
