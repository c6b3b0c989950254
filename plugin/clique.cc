#include <utility>

#include "plugin/adapters.h"

namespace coterie::plugin {
namespace {

absl::StatusOr<CliqueRequest> RequestOf(
    const Coterie_Clique_Create_Args& args) {
  COTERIE_RETURN_IF_ERROR(
      CheckStruct("key", "Coterie_CliqueKey", args.key,
                  COTERIE_SIZE_THROUGH(Coterie_CliqueKey, num_incarnations)));
  const Coterie_CliqueKey& key = *args.key;
  CliqueRequest request = {.num_devices = key.num_devices,
                           .communication_id = key.communication_id,
                           .device_ordinals = args.device_ordinals};
  if (key.devices != nullptr) request.devices = {key.devices, key.num_devices};
  COTERIE_ASSIGN_OR_RETURN(
      request.incarnations,
      CheckList("key.incarnations", key.incarnations, key.num_incarnations));
  COTERIE_ASSIGN_OR_RETURN(
      request.local_ranks,
      CheckList("local_ranks", args.local_ranks, args.num_local_ranks));
  return request;
}

Coterie_CliqueKey ViewOf(const CliqueKey& key) {
  return {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
          .num_devices = key.devices().size(),
          .devices = key.devices().data(),
          .communication_id = key.communication_id(),
          .incarnations = key.incarnations().data(),
          .num_incarnations = key.incarnations().size()};
}

}  // namespace

absl::Status Clique_Create(Coterie_Clique_Create_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("client", args.client));
  COTERIE_ASSIGN_OR_RETURN(const CliqueRequest request, RequestOf(args));
  COTERIE_ASSIGN_OR_RETURN(const std::shared_ptr<Clique> clique,
                           args.client->client.CreateClique(request));
  args.clique = new Coterie_Clique{clique, ViewOf(clique->key()),
                                   ToC(clique->paths()), clique->DebugString()};
  return absl::OkStatus();
}

absl::Status Clique_Destroy(Coterie_Clique_Destroy_Args& args) {
  return DestroyHandle(args.clique);
}

absl::Status Clique_GetInfo(Coterie_Clique_GetInfo_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  const Coterie_Clique& handle = *args.clique;
  args.key = &handle.key_view;
  args.local_ranks = handle.clique->key().local_ranks().data();
  args.num_local_ranks = handle.clique->key().local_ranks().size();
  args.paths = handle.paths_view.data();
  args.num_paths = handle.paths_view.size();
  args.debug_string = handle.debug_string.c_str();
  return absl::OkStatus();
}

absl::Status Clique_GetCommunicator(Coterie_Clique_GetCommunicator_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  const std::shared_ptr<Clique>& clique = args.clique->clique;
  COTERIE_ASSIGN_OR_RETURN(LocalRank * rank, clique->FindRank(args.rank));
  args.communicator = new Coterie_Communicator{{clique, rank}};
  return absl::OkStatus();
}

absl::Status Clique_CheckHealth(Coterie_Clique_CheckHealth_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  return args.clique->clique->CheckHealth();
}

absl::Status Clique_Cancel(Coterie_Clique_Cancel_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  args.clique->clique->Cancel();
  return absl::OkStatus();
}

}  // namespace coterie::plugin
