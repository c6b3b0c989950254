// Creates the JAX handlers' cliques on first use, and names devices in their
// errors.
#include "clients/python/native/xla/communicators.h"

#include <span>
#include <string>

namespace coterie::python {
namespace {

// The plugin names ranks, while JAX's users know devices.
client::Error InDevices(const client::Error& error,
                        std::span<const int64_t> group,
                        std::string message = "") {
  message += error.what();
  std::vector<int32_t> ranks;
  std::vector<int64_t> devices;
  for (const int32_t rank : error.ranks_at_fault()) {
    if (static_cast<size_t>(rank) >= group.size()) continue;
    message += "; rank " + std::to_string(rank);
    message += " is the device with the id " + std::to_string(group[rank]);
    ranks.push_back(rank);
    devices.push_back(group[rank]);
  }
  return {error.code(), message, std::move(ranks), std::move(devices)};
}

}  // namespace

void Communicators::Join(Member& member, const Key& key, int32_t ordinal) {
  if (member.failure.has_value()) throw client::Error(*member.failure);
  if (member.communicator != nullptr) return;
  const auto& [group, rank, communication_id] = key;
  const Coterie_CliqueKey clique_key = {
      .struct_size = Coterie_CliqueKey_STRUCT_SIZE,
      .num_devices = group.size(),
      .devices = group.data(),
      .communication_id = communication_id};
  try {
    member.clique.reset(client::Clique_Create({.client = client_,
                                               .key = &clique_key,
                                               .local_ranks = &rank,
                                               .num_local_ranks = 1,
                                               .device_ordinals = &ordinal})
                            .clique);
    member.communicator = client::GetCommunicator(member.clique, rank);
  } catch (const client::Error& error) {
    member.failure = error;
    throw;
  }
}

void Communicators::Launch(const XlaCall& call, int32_t ordinal,
                           uint32_t launch_id, void* cuda_stream) {
  XlaCall::Place place = {};
  try {
    const auto device = devices_by_ordinal_.find(ordinal);
    if (device == devices_by_ordinal_.end()) {
      throw client::Error(
          COTERIE_CODE_FAILED_PRECONDITION,
          "JAX's devices have changed; call coterie.jax.initialize");
    }
    place = call.PlaceOf(device->second);
    const Key key = {{place.group.begin(), place.group.end()},
                     place.rank,
                     call.communication_id()};
    std::unique_lock all(mutex_);
    Member& member = members_.try_emplace(key, is_fresh_).first->second;
    all.unlock();
    const std::scoped_lock lock(member.mutex);
    Join(member, key, is_gpu_ ? ordinal : 0);
    member.launch_check.Run(call, place, launch_id, member.communicator.get());
    call.Launch(member.communicator.get(), place, cuda_stream);
  } catch (const client::Error& error) {
    if (!is_gpu_) throw FailCpuCliques(InDevices(error, place.group));
    // coterie/jax/_launches.py recognizes a GPU failure by this prefix.
    const bool is_failure =
        !place.group.empty() && error.code() != COTERIE_CODE_INVALID_ARGUMENT;
    throw InDevices(error, place.group,
                    is_failure ? "Coterie's call on the GPU failed: " : "");
  }
}

client::Error Communicators::FailCpuCliques(const client::Error& error) {
  std::unique_lock all(mutex_);
  if (cpu_failure_.has_value()) return *cpu_failure_;
  cpu_failure_ = error;
  // Cancelling may call the store, and so wait for the GIL.
  all.unlock();
  client::Client_Cancel({.client = client_});
  return error;
}

void Communicators::CheckHealth() {
  const std::scoped_lock all(mutex_);
  if (cpu_failure_.has_value()) throw client::Error(*cpu_failure_);
  for (auto& [key, member] : members_) {
    // A communicator that is busy reports its failure through its current call.
    const std::unique_lock lock(member.mutex, std::try_to_lock);
    if (!lock.owns_lock()) continue;
    const std::vector<int64_t>& group = std::get<0>(key);
    if (member.failure.has_value()) throw InDevices(*member.failure, group);
    if (member.clique == nullptr) continue;
    try {
      client::Clique_CheckHealth({.clique = member.clique.get()});
    } catch (const client::Error& error) {
      throw InDevices(error, group);
    }
  }
}

}  // namespace coterie::python
