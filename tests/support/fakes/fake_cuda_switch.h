// The emulated NVSwitch: its few multicast objects, and the multimem accesses
// of emulated kernels, which reach whatever memory any process has bound.
#ifndef COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_SWITCH_H_
#define COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_SWITCH_H_

#include <cstdint>

#include "tests/support/fakes/fake_cuda.h"

namespace coterie::fake {

// The locks through which the processes of one process group share a switch.
// Each function returns a descriptor that holds the slot while it is open.
// TakeSlot sets `slot` to -1 if none is free.
int TakeSlot(int& slot);
int ShareSlot(int slot);

// Whether the multicast `address` has memory behind it on every GPU of its
// team. A process that has died still counts, since no launch can know of that.
bool MayLaunchOnMulticast(const void* address);

// The locations that a multimem access reaches, in the switch's own order.
struct MulticastTargets {
  void* at[kMaxDevices];
  int count;
};
enum class MulticastAccess : uint8_t { kLoad, kStore };

// It is a violation unless every GPU of the team has memory bound there.
MulticastTargets ReachMulticast(const void* address, MulticastAccess access);

// Counts an alias fence, and notices the bindings that have been lost.
void FenceMulticast(const void* address);

}  // namespace coterie::fake

#endif  // COTERIE_TESTS_SUPPORT_FAKES_FAKE_CUDA_SWITCH_H_
