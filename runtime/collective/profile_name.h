// The names under which profilers show calls.
#ifndef COTERIE_RUNTIME_COLLECTIVE_PROFILE_NAME_H_
#define COTERIE_RUNTIME_COLLECTIVE_PROFILE_NAME_H_

#include <string>

#include "runtime/collective/batch.h"

namespace coterie {

// Such as "coterie::send".
std::string ProfileName(const Transfer& transfer);

// Such as "coterie::all_reduce". A batch of several calls names each kind once,
// as in "coterie::group(all_reduce, send, recv)". A name holds no sizes, so
// that a profiler's summary has one row for each operation.
std::string ProfileName(const Batch& batch);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_PROFILE_NAME_H_
