#ifndef COTERIE_TESTS_FAULT_CHAOS_WORKLOAD_H_
#define COTERIE_TESTS_FAULT_CHAOS_WORKLOAD_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/fault/chaos/fault_injector.h"
#include "tests/fault/chaos/random.h"
#include "tests/fault/chaos/verified_call.h"

namespace coterie::chaos {

// A process's place in a clique.
struct Membership {
  client::Clique clique;
  client::Communicator communicator;
};

// The calls that a rank's process makes, and the device that they run on. Each
// waits for its work, and throws the plugin's client::Error, or else checks
// every bit. All ranks give the same seed.
class Workload {
 public:
  // Process `index` takes the GPU of that number, modulo their count.
  Workload(std::string backend, int index, FaultInjector& injector);

  int device_ordinal() const { return device_ordinal_; }

  void Sum(const Membership& membership, uint64_t seed);
  void Broadcast(const Membership& membership, uint64_t seed);
  void Shift(const Membership& membership, uint64_t seed);
  // Only for `host`.
  static void Transfer(const Membership& membership, bool is_send, int peer);
  void Norm(const Membership& membership, uint64_t seed);
  void MakeSignals(const Membership& membership);
  void WaitSignal(const Membership& membership, int peer);
  void RunRandomCalls(const Membership& membership, uint64_t seed);
  void CaptureSum(const Membership& membership, uint64_t seed);
  void Replay(const Membership& membership);

  void Synchronize();
  // Drops the graph and the registrations, which keep their cliques alive.
  void Release();

 private:
  VerifiedCall MakeSum(const Membership& membership, uint64_t seed);
  void Run(const Membership& membership, const VerifiedCall& call);
  std::byte* RegisterMemory(const Membership& membership);
  void RunRandomBatch(const Membership& membership, Random& random,
                      std::byte* memory);
  void AwaitSuccess(const Membership& membership);

  const std::string backend_;
  FaultInjector& injector_;
  const client::Client client_;
  const int device_ordinal_;
  const std::unique_ptr<client::Device> device_;
  const client::Device::Memory memory_;
  const client::Stream side_stream_;
  std::vector<client::Allocation> allocations_;
  std::vector<client::SymmetricMemory> registrations_;
  client::Signals signals_;
  std::optional<VerifiedCall> captured_;
  client::Device::Graph graph_;
};

}  // namespace coterie::chaos

#endif  // COTERIE_TESTS_FAULT_CHAOS_WORKLOAD_H_
