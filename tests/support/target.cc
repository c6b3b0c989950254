#include "tests/support/target.h"

#include <cstdlib>
#include <map>
#include <span>
#include <string_view>

#include "coterie/coterie.hpp"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

struct Capability {
  bool is_available = false;
  std::string detail;
};

const std::map<std::string, Capability>& Capabilities() {
  static const auto* const capabilities = [] {
    const client::Client probe = client::MakeClient({{"backend", "host"}});
    const auto found = client::Client_GetCapabilities({.client = probe.get()});
    auto* by_name = new std::map<std::string, Capability>;
    for (const Coterie_Capability& capability :
         std::span(found.capabilities, found.num_capabilities)) {
      (*by_name)[capability.name] = {capability.is_available,
                                     capability.detail};
    }
    return by_name;
  }();
  return *capabilities;
}

// A backend, with the rank counts to run as threads and as processes.
struct Family {
  const char* backend;
  bool reproducible;
  std::vector<int> threads;
  std::vector<int> processes;
};

std::vector<Family> Families() {
  // ThreadSanitizer sees no race between processes.
  if (COTERIE_FINDS_RACES) {
    return {{"host", false, {1, 3}, {}},
            {"peer", false, {3}, {}},
            {"nccl", true, {2}, {}},
            {"cuda", false, {3}, {}}};
  }
  if (kSanitized) {
    return {{"host", false, {1, 3}, {3}},
            {"peer", false, {2, 3}, {}},
            {"nccl", true, {2}, {}},
            {"cuda", false, {3}, {}}};
  }
  // Only our own algorithms depend on the rank count in detail. Those of `peer`
  // have separate kernels for up to 8 ranks, and take at most 16.
  return {{"host", false, {1, 2, 3, 4, 5, 6, 7, 8}, {2, 3, 8}},
          {"peer", false, {1, 2, 3, 4, 5, 6, 7, 8, 9, 16}, {2, 3, 8}},
          {"nccl", false, {1, 2, 3, 8}, {2, 3}},
          {"nccl", true, {1, 2, 3, 8}, {2, 3}},
          {"cuda", false, {1, 2, 3, 8}, {2, 3}},
          {"cuda", true, {3}, {}}};
}

// Uneven, interleaved, a rank on each machine, and runs of several ranks.
std::vector<std::string> MachinesOfRanks() {
  if (COTERIE_FINDS_RACES) return {};
  if (kSanitized) return {"aab"};
  if (IsSet("COTERIE_TEST_16_MACHINES")) {
    std::string machines;
    for (char machine = 'a'; machine < 'a' + 16; ++machine)
      machines.append(4, machine);
    return {machines};
  }
  return {"aab", "aba", "ab", "abc", "aabbbcc"};
}

}  // namespace

std::string Target::Name() const {
  if (spans_machines())
    return "network_" + (num_ranks > 8 ? Cat(num_ranks) : machines);
  return Cat(backend, reproducible ? "_reproducible" : "",
             processes ? "_processes_" : "_threads_", num_ranks);
}

std::optional<std::string> Target::Obstacle() const {
  if (!on_gpu()) return std::nullopt;
  const Capability& capability = Capabilities().at("backend." + backend);
  if (!capability.is_available) return capability.detail;

  const bool nccl_can_share =
      IsSet("NCCL_MULTI_RANK_GPU_ENABLE") || (processes && HostPerProcess());
  if (backend == "nccl" && on_real_gpu() && shares_gpu() && !nccl_can_share) {
    return "NCCL refuses ranks that share a GPU. Set "
           "NCCL_MULTI_RANK_GPU_ENABLE=1 (NCCL 2.32), or for processes "
           "COTERIE_TEST_HOST_PER_PROCESS=1 and NCCL_SOCKET_IFNAME=lo";
  }
  return std::nullopt;
}

bool Target::on_real_gpu() const {
  if (!on_gpu()) return false;
  const auto gpu = Capabilities().find("device.0");
  return gpu != Capabilities().end() &&
         gpu->second.detail.find("emulated") == std::string::npos;
}

bool Target::shares_gpu() const {
  if (processes && GpuPerProcessVariable() != nullptr) return false;
  return on_gpu() && !Capabilities().contains(Cat("device.", num_ranks - 1));
}

std::vector<Target> AllTargets() {
  std::vector<Target> targets;
  for (const Family& family : Families()) {
    for (const bool processes : {false, true}) {
      for (const int size : processes ? family.processes : family.threads) {
        targets.push_back(
            {family.backend, family.reproducible, processes, size});
      }
    }
  }
  for (const std::string& machines : MachinesOfRanks()) {
    targets.push_back({.backend = "host",
                       .processes = true,
                       .num_ranks = static_cast<int>(machines.size()),
                       .machines = machines});
  }
  return targets;
}

bool IsRepresentative(const Target& target) {
  if (kSanitized || HasThreeRanks(target)) return true;
  return !target.reproducible && !target.processes &&
         (target.num_ranks == 1 ||
          (target.num_ranks == 8 && !target.may_use_nccl()));
}

bool HasThreeRanks(const Target& target) {
  return target.num_ranks == 3 && !target.reproducible;
}

bool IsSet(const char* variable) {
  const char* value = std::getenv(variable);
  return value != nullptr && std::string_view(value) == "1";
}

bool HostPerProcess() { return IsSet("COTERIE_TEST_HOST_PER_PROCESS"); }

const char* GpuPerProcessVariable() {
  return std::getenv("COTERIE_TEST_GPU_PER_PROCESS");
}

}  // namespace coterie::test
