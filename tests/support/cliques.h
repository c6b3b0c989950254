// Cliques that tests form, acquire, split and regroup themselves. A device's id
// is the index of the test's rank that owns it.
#ifndef COTERIE_TESTS_SUPPORT_CLIQUES_H_
#define COTERIE_TESTS_SUPPORT_CLIQUES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/rank.h"
#include "tests/support/require.h"

namespace coterie::test {

using Devices = std::vector<int64_t>;

Devices AllDevices(const Rank& rank);

struct Key {
  Coterie_CliqueKey View() const;
  bool Has(int64_t device) const;

  Devices devices;
  int64_t communication_id = 0;
  std::vector<uint64_t> incarnations;
};

struct Request {
  Key key;
  std::vector<Key> groups;
};

// One device's share of a run.
struct Run {
  std::vector<client::Clique> cliques;
  client::CliqueLock lock;
};

// A run of the rank's device alone, on a client of its own.
inline Coterie_Client_AcquireCliques_Args RunOf(const Rank& rank,
                                                const client::Client& client,
                                                int64_t run_id = 0) {
  return {.client = client.get(),
          .run_id = run_id,
          .device = rank.index(),
          .device_ordinal = rank.device_ordinal()};
}

Run Acquire(Coterie_Client_AcquireCliques_Args args,
            const std::vector<Request>& requests);

// Collective among the test's ranks, on the client that threads share.
Run Acquire(const Rank& rank, const std::vector<Request>& requests,
            Coterie_Client_AcquireCliques_Args args = {});

// Collective. A clique of all the test's ranks, of which `client` holds one.
client::Clique Form(const Rank& rank, const client::Client& client);

std::vector<client::Clique> Split(Coterie_Clique* parent,
                                  const std::vector<Key>& keys);

client::Clique Regroup(Coterie_Clique* clique,
                       const std::vector<int32_t>& excluded = {},
                       const uint64_t* incarnation = nullptr);

Coterie_Clique_GetInfo_Args InfoOf(const client::Clique& clique);
std::string IdOf(const client::Clique& clique);
Devices DevicesOf(const client::Clique& clique);
bool IsLocked(const client::Clique& clique);
bool IsCancelled(const client::Clique& clique);
void CheckHealth(Coterie_Clique* clique);

// Throws the clique's failure, once news of it has arrived.
[[noreturn]] void AwaitFailure(Coterie_Clique* clique);

// The rank's part in a sum to which each device adds a bit of its own.
class Sum {
 public:
  Sum(Rank& rank, Coterie_Clique* clique);

  void Launch(Coterie_Event** event = nullptr) const;

  // Launches, and throws the call's failure or checks its result.
  void Finish(Location location = Location::current()) const;

 private:
  client::Device& device_;
  client::Communicator communicator_;
  client::Device::Memory words_;  // The input, then the output.
  uint32_t expected_ = 0;
};

inline void RequireSums(Rank& rank, const client::Clique& clique,
                        Location location = Location::current()) {
  Sum(rank, clique.get()).Finish(location);
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_CLIQUES_H_
