// The ProfileRange of a build without CUDA, which does nothing.
#include "runtime/base/profile_range.h"

namespace coterie {

bool ProfileRange::HasProfiler() { return false; }

void ProfileRange::Push(const std::string& /*name*/) {}

void ProfileRange::Pop() {}

}  // namespace coterie
