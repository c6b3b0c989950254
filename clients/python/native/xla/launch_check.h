// Checks that the devices of a call are in the same launch of the same program.
//
// Calls pair up by their order. If a program fails on one device, as when a
// Python callback raises, XLA silently skips that device's remaining calls, and
// the programs that depend on the failed one. Without this check, the device's
// next call would then pair with an earlier call of its peers.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_XLA_LAUNCH_CHECK_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_XLA_LAUNCH_CHECK_H_

#include <cstdint>
#include <map>
#include <optional>
#include <tuple>

#include "clients/python/native/xla/call.h"
#include "coterie/coterie.h"

namespace coterie::python {

// The check for one communicator on the CPU.
class LaunchCheck {
 public:
  // `is_fresh` says that the process had made no call before it created its
  // client. Otherwise a failure may have left the processes' counts of launches
  // unequal.
  explicit LaunchCheck(bool is_fresh) : is_fresh_(is_fresh) {}

  // Precedes each `call`, and throws client::Error if a peer is in another
  // launch. `launch_id` is JAX's id of the launch that makes the call.
  void Run(const XlaCall& call, const XlaCall::Place& place, uint32_t launch_id,
           Coterie_Communicator* communicator);

 private:
  struct Launch {
    XlaCall::Program program;
    uint32_t
        id;  // JAX adds 1 at each launch of the program, even a skipped one.

    bool operator==(const Launch&) const = default;
  };

  void Compare(const Launch& own, const Launch& other, int32_t peer);
  bool IsSameLaunch(const Launch& own, const Launch& other, int32_t peer);

  const bool is_fresh_;
  // How far a peer's ids are ahead of this rank's, by the peer and by both
  // sides' modules.
  std::map<std::tuple<int32_t, uint32_t, uint32_t>, uint32_t> offsets_;
  // The last launch that all ranks were seen to be in.
  std::optional<Launch> agreed_;
};

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_XLA_LAUNCH_CHECK_H_
