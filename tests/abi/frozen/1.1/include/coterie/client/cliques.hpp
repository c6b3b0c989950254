// Part of coterie/coterie.hpp: clients, cliques and their communicators.
#ifndef COTERIE_CLIENT_CLIQUES_HPP_
#define COTERIE_CLIENT_CLIQUES_HPP_

#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "coterie/client/error.hpp"
#include "coterie/client/handles.hpp"
#include "coterie/client/table.hpp"
#include "coterie/client/version.hpp"
#include "coterie/coterie.h"

namespace coterie::client {
inline namespace COTERIE_INTERNAL_VERSION {

// Names and values, such as {"timeout", "30s"}. docs/options.md lists them.
using Options = std::vector<std::pair<std::string, std::string>>;

// Creates a client, which holds a backend, options and a store. One client can
// serve a whole process. The optional arguments are those of Client_Create.
inline Client MakeClient(const Options& options,
                         const Coterie_Store* store = nullptr,
                         Coterie_FailureCallback on_failure = nullptr,
                         void* on_failure_user_arg = nullptr) {
  std::vector<Coterie_Option> named;
  named.reserve(options.size());
  for (const auto& [name, value] : options) {
    named.push_back({name.c_str(), value.c_str()});
  }
  Coterie_Client_Create_Args args{};
  args.options = named.data();
  args.num_options = named.size();
  args.store = store;
  args.on_failure = on_failure;
  args.on_failure_user_arg = on_failure_user_arg;
  return Client(Client_Create(args).client);
}

// Collective. Forms a clique of the devices 0 to `num_ranks` - 1. This call
// creates `local_ranks`, or all the ranks if that list is empty. Cliques that
// are formed at the same time need a `communication_id` each.
inline Clique MakeClique(const Client& client, int num_ranks,
                         const std::vector<int32_t>& local_ranks = {},
                         int64_t communication_id = 0) {
  Coterie_CliqueKey key{};
  key.struct_size = Coterie_CliqueKey_STRUCT_SIZE;
  key.num_devices = static_cast<size_t>(num_ranks);
  key.communication_id = communication_id;
  Coterie_Clique_Create_Args args{};
  args.client = client.get();
  args.key = &key;
  args.local_ranks = local_ranks.data();
  args.num_local_ranks = local_ranks.size();
  return Clique(Clique_Create(args).clique);
}

// The communicator of a local rank.
inline Communicator GetCommunicator(const Clique& clique, int rank) {
  Coterie_Clique_GetCommunicator_Args args{};
  args.clique = clique.get();
  args.rank = rank;
  return Communicator(Clique_GetCommunicator(args).communicator);
}

// The communicator of a clique that has only one local rank.
inline Communicator GetCommunicator(const Clique& clique) {
  Coterie_Clique_GetInfo_Args args{};
  args.clique = clique.get();
  const auto info = Clique_GetInfo(args);
  if (info.num_local_ranks != 1) {
    throw Error(COTERIE_CODE_INVALID_ARGUMENT,
                "name a rank: the clique has " +
                    std::to_string(info.num_local_ranks) + " local ranks");
  }
  return GetCommunicator(clique, info.local_ranks[0]);
}

// The communicator's `rank`, `num_ranks`, `device_ordinal` and so on.
inline Coterie_Communicator_GetInfo_Args GetInfo(
    const Communicator& communicator) {
  Coterie_Communicator_GetInfo_Args args{};
  args.communicator = communicator.get();
  return Communicator_GetInfo(args);
}

// Throws the failure that has poisoned the clique, if one has. Never waits.
inline void CheckHealth(const Clique& clique) {
  Coterie_Clique_CheckHealth_Args args{};
  args.clique = clique.get();
  Clique_CheckHealth(args);
}

// Poisons the clique, which ends its waits on every rank. Never waits.
inline void Cancel(const Clique& clique) {
  Coterie_Clique_Cancel_Args args{};
  args.clique = clique.get();
  Clique_Cancel(args);
}

// Collective among the survivors. Poisons `clique`, and forms a clique of its
// surviving ranks, in their old order. Pass an error's ranks at fault as
// `excluded_ranks`, so that nobody waits for them.
inline Clique Regroup(const Clique& clique,
                      const std::vector<int32_t>& excluded_ranks = {}) {
  Coterie_Clique_Regroup_Args args{};
  args.clique = clique.get();
  args.excluded_ranks = excluded_ranks.data();
  args.num_excluded_ranks = excluded_ranks.size();
  return Clique(Clique_Regroup(args).new_clique);
}

}  // namespace COTERIE_INTERNAL_VERSION
}  // namespace coterie::client

#endif  // COTERIE_CLIENT_CLIQUES_HPP_
