// The cache of communicators that the JAX handlers use.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_XLA_COMMUNICATORS_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_XLA_COMMUNICATORS_H_

#include <cstdint>
#include <map>
#include <mutex>
#include <optional>
#include <tuple>
#include <utility>
#include <vector>

#include "clients/python/native/xla/call.h"
#include "clients/python/native/xla/launch_check.h"
#include "coterie/coterie.hpp"

namespace coterie::python {

// The communicators of one platform's devices, each made when first needed. A
// failed communicator is not replaced: ranks notice a failure in different
// calls, so new communicators would pair the wrong calls. Errors name the
// devices at fault. Thread-safe.
class Communicators {
 public:
  // `client` must outlive this. LaunchCheck explains `is_fresh`.
  Communicators(Coterie_Client* client, bool is_gpu, bool is_fresh,
                std::map<int32_t, int64_t> devices_by_ordinal)
      : client_(client),
        is_gpu_(is_gpu),
        is_fresh_(is_fresh),
        devices_by_ordinal_(std::move(devices_by_ordinal)) {}

  // Makes the call as the device with `ordinal`, or throws client::Error. Every
  // device of its group must make it too.
  void Launch(const XlaCall& call, int32_t ordinal, uint32_t launch_id,
              void* cuda_stream);

  // Throws the first failure that any communicator has.
  void CheckHealth();

 private:
  struct Member {
    explicit Member(bool is_fresh) : launch_check(is_fresh) {}

    std::mutex mutex;
    std::optional<client::Error> failure;  // Of the clique's creation.
    client::Clique clique;
    client::Communicator communicator;
    LaunchCheck launch_check;
  };
  // A group, a rank and a communication id.
  using Key = std::tuple<std::vector<int64_t>, int32_t, int64_t>;

  // Forms the clique on the first call. If that fails, this call and every
  // later call throw the failure.
  void Join(Member& member, const Key& key, int32_t ordinal);

  // XLA skips the rest of a program whose call has failed, so this device's
  // other cliques would wait for calls that never come, or pair them with the
  // next program's. This cancels them all, and gives the first error.
  client::Error FailCpuCliques(const client::Error& error);

  Coterie_Client* const client_;
  const bool is_gpu_;
  const bool is_fresh_;
  const std::map<int32_t, int64_t> devices_by_ordinal_;
  std::mutex mutex_;
  std::map<Key, Member> members_;
  std::optional<client::Error> cpu_failure_;
};

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_XLA_COMMUNICATORS_H_
