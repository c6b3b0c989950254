#include "tests/bench/plugin_rank.h"

#include <array>
#include <filesystem>
#include <stdexcept>
#include <vector>

#include "coterie/loader.h"
#include "tests/support/plugin_call.h"

namespace coterie::bench {

const Coterie_Api* LoadPlugin(const std::string& path) {
  std::array<char, 1024> message{};
  // dlopen would look for a bare file name on the library path.
  const Coterie_Api* api = Coterie_Load(
      path.empty() ? nullptr : std::filesystem::absolute(path).c_str(),
      message.data(), message.size());
  if (api == nullptr) throw std::runtime_error(message.data());
  return api;
}

PluginClique::PluginClique(const Coterie_Api* plugin,
                           const cli::PluginOptions& options, int num_ranks,
                           const int32_t* local_rank)
    : api(plugin) {
  std::vector<Coterie_Option> named;
  named.reserve(options.size());
  for (const auto& [name, value] : options)
    named.push_back({name.c_str(), value.c_str()});
  client = COTERIE_CALL(api, Client_Create, .options = named.data(),
                        .num_options = named.size())
               .client;
  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = static_cast<size_t>(num_ranks)};
  clique = COTERIE_CALL(api, Clique_Create, .client = client, .key = &key,
                        .local_ranks = local_rank,
                        .num_local_ranks = local_rank != nullptr ? 1U : 0U)
               .clique;
}

PluginRank::PluginRank(const PluginClique& clique, int rank)
    : api_(clique.api),
      client_(clique.client),
      clique_(clique.clique),
      communicator_(COTERIE_CALL(api_, Clique_GetCommunicator,
                                 .clique = clique_, .rank = rank)
                        .communicator) {}

client::Device::Memory PluginRank::Allocate(size_t size) const {
  const auto info =
      COTERIE_CALL(api_, Communicator_GetInfo, .communicator = communicator_);
  const auto made =
      COTERIE_CALL(api_, Allocation_Create, .client = client_, .size = size,
                   .device_ordinal = info.device_ordinal);
  return {static_cast<std::byte*>(made.data), [](std::byte* /*data*/) {}};
}

void PluginRank::Register(std::byte* data, size_t size) const {
  COTERIE_CALL(api_, SymmetricMemory_Create, .communicator = communicator_,
               .range = {data, size});
}

void PluginRank::AllReduce(const cli::Workload& workload,
                           Coterie_Launch launch) const {
  COTERIE_CALL(api_, Communicator_AllReduce, .communicator = communicator_,
               .send = {workload.input().data, workload.input().size},
               .recv = workload.output(), .count = workload.spec().count,
               .element_type = workload.spec().type.id,
               .reduction = COTERIE_REDUCTION_SUM, .launch = launch);
}

void PluginRank::CheckHealth() const {
  COTERIE_CALL(api_, Clique_CheckHealth, .clique = clique_);
}

std::string PluginRank::LastAlgorithm() const {
  return COTERIE_CALL(api_, Communicator_GetInfo, .communicator = communicator_)
      .last_algorithm;
}

}  // namespace coterie::bench
