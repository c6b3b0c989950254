// Two ranks, each a thread with an emulated GPU of its own.
#ifndef COTERIE_TESTS_BACKENDS_GPU_EMULATED_PAIR_H_
#define COTERIE_TESTS_BACKENDS_GPU_EMULATED_PAIR_H_

#include <cstdint>
#include <future>
#include <memory>
#include <span>
#include <string>

#include "clients/common/device.h"
#include "coterie/coterie.hpp"
#include "tests/support/fake_control.h"

namespace coterie::test {

inline constexpr int kNumRanks = 2;

// One for each rank, unlike in the other suites.
inline const ScopedVariable kTwoGpus("FAKE_CUDA_DEVICES", "2");

// One rank, with a clique of its own making and a value to reduce.
struct Member {
  Member(const client::Client& client, int rank)
      : clique(client::MakeClique(client, kNumRanks, {rank})),
        communicator(client::GetCommunicator(clique, rank)),
        device(client::MakeCudaDevice(Info().device_ordinal)),
        value(device->Allocate(sizeof(int32_t))) {
    const int32_t one = 1;
    device->Upload(value.get(), &one, sizeof one);
  }

  void AllReduce() const {
    client::Communicator_AllReduce({.communicator = communicator.get(),
                                    .send = {value.get(), sizeof(int32_t)},
                                    .recv = {value.get(), sizeof(int32_t)},
                                    .count = 1,
                                    .element_type = COTERIE_TYPE_S32,
                                    .launch = device->launch()});
  }

  void ReceiveFrom(int peer) const {
    client::Communicator_Recv({.communicator = communicator.get(),
                               .recv = {value.get(), 1},
                               .count = 1,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = peer,
                               .launch = device->launch()});
  }

  // Collective. The window keeps its memory.
  client::SymmetricMemory MakeWindow(const client::Client& client) const {
    const auto made =
        client::Allocation_Create({.client = client.get(),
                                   .size = 4096,
                                   .device_ordinal = Info().device_ordinal});
    const client::Allocation allocation(made.allocation);
    return client::SymmetricMemory(
        client::SymmetricMemory_Create(
            {.communicator = communicator.get(), .range = {made.data, 4096}})
            .symmetric_memory);
  }

  Coterie_Communicator_GetInfo_Args Info() const {
    return client::Communicator_GetInfo({.communicator = communicator.get()});
  }

  int32_t Value() const {
    int32_t result = 0;
    device->Download(&result, value.get(), sizeof result);
    return result;
  }

  std::string Algorithm() const { return Info().last_algorithm; }

  std::string WhyMissing(const std::string& path) const {
    const auto info = client::Clique_GetInfo({.clique = clique.get()});
    for (const Coterie_Capability& found :
         std::span(info.paths, info.num_paths)) {
      if (found.name == path && !found.is_available) return found.detail;
    }
    return "";
  }

  client::Clique clique;
  client::Communicator communicator;
  std::unique_ptr<client::Device> device;
  client::Device::Memory value;
};

template <typename Body>
void OnEachRank(const client::Options& options, const Body& body) {
  const client::Client client = client::MakeClient(options);
  auto other = std::async(std::launch::async, [&] { body(client, 1); });
  body(client, 0);
  other.get();
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_BACKENDS_GPU_EMULATED_PAIR_H_
