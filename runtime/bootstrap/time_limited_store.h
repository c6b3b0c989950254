// A store wrapper that keeps deadlines even if the store itself stalls.
#ifndef COTERIE_RUNTIME_BOOTSTRAP_TIME_LIMITED_STORE_H_
#define COTERIE_RUNTIME_BOOTSTRAP_TIME_LIMITED_STORE_H_

#include <cstdint>
#include <memory>

#include "runtime/bootstrap/store.h"

namespace coterie {

// What the wrapper's destructor does about abandoned calls that still run.
enum class LateCalls : uint8_t {
  kAwait,  // They may use something that the wrapper's owner frees next.
  kLeaveRunning,
};

// Runs each call of `store` on another thread. If the call takes too long, the
// caller abandons it and gets DeadlineExceeded, or the cause of a cancellation.
// The abandoned call runs on with its own copy of the arguments.
//
//  - Under Store::WithDeadline, a call is abandoned once the deadline has
//    passed or the token is cancelled. It always gets a second first, since a
//    member that gives up still needs the store to tell the others.
//  - Forget is abandoned after a second. Any other call gets five seconds, or
//    one second while an abandoned call of any namespace is still running.
//  - While an abandoned call of a namespace is still running, its other calls
//    get none of these allowances, so that the allowances do not add up.
std::unique_ptr<Store> WithTimeLimits(std::shared_ptr<Store> store,
                                      LateCalls late_calls);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BOOTSTRAP_TIME_LIMITED_STORE_H_
