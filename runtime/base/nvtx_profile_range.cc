// Implements ProfileRange with NVTX.
#include <nvtx3/nvToolsExt.h>

#include "runtime/base/profile_range.h"

namespace coterie {

bool ProfileRange::HasProfiler() {
  // Initialize NVTX once. Its lazy initialization is a data race: it fills in a
  // table while other threads read that table.
  static const bool has_profiler = [] {
    nvtxInitialize(nullptr);
    // NVTX has no call for this question. It leaves null in its table for each
    // function that no profiler has taken.
    return NVTX_VERSIONED_IDENTIFIER(nvtxGlobals).nvtxRangePushA_impl_fnptr !=
           nullptr;
  }();
  return has_profiler;
}

void ProfileRange::Push(const std::string& name) {
  nvtxRangePushA(name.c_str());
}

void ProfileRange::Pop() { nvtxRangePop(); }

}  // namespace coterie
