#include "runtime/thunks/profile_range.h"

namespace coterie {

ProfileRange::ProfileRange(const char* /*name*/) {}

ProfileRange::~ProfileRange() = default;

}  // namespace coterie
