#include <nvtx3/nvToolsExt.h>

#include "runtime/thunks/profile_range.h"

namespace coterie {

ProfileRange::ProfileRange(const char* name) { nvtxRangePushA(name); }

ProfileRange::~ProfileRange() { nvtxRangePop(); }

}  // namespace coterie
