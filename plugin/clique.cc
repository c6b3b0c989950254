// The adapters that create, describe and split a Coterie_Clique.
#include <chrono>
#include <memory>
#include <mutex>
#include <string>

#include "plugin/adapters.h"
#include "runtime/base/blame.h"
#include "runtime/base/refuse.h"
#include "runtime/clique/split.h"
#include "runtime/tuning/topology_class.h"

namespace coterie::plugin {
namespace {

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
  const Client& client = args.client->client;
  COTERIE_ASSIGN_OR_RETURN(const CliqueKey key,
                           KeyOf(client.environment(), "key", args.key));
  COTERIE_ASSIGN_OR_RETURN(
      const auto local_ranks,
      CheckList("local_ranks", args.local_ranks, args.num_local_ranks));
  COTERIE_ASSIGN_OR_RETURN(
      const auto clique,
      client.CreateClique(key, local_ranks, args.device_ordinals));
  HandOut({clique}, &args.clique);
  return absl::OkStatus();
}

absl::Status Clique_CreateForJob(Coterie_Clique_CreateForJob_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("client", args.client));
  COTERIE_ASSIGN_OR_RETURN(const auto clique,
                           args.client->client.CreateCliqueForJob(
                               args.communication_id, args.device_ordinal));
  HandOut({clique}, &args.clique);
  args.rank = clique->key().local_ranks().front();
  args.num_ranks = clique->key().num_ranks();
  return absl::OkStatus();
}

absl::Status Clique_Destroy(Coterie_Clique_Destroy_Args& args) {
  return DestroyHandle(args.clique);
}

absl::Status Clique_GetInfo(Coterie_Clique_GetInfo_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  Coterie_Clique& handle = *args.clique;
  const Clique& clique = *handle.clique;
  const std::scoped_lock lock(handle.mutex);
  if (handle.debug_strings.empty()) {
    handle.key_view = ViewOf(clique.key());
    handle.paths_view = ToC(clique.paths());
  }
  args.debug_string =
      handle.debug_strings.insert(clique.DebugString()).first->c_str();
  args.key = &handle.key_view;
  args.local_ranks = clique.key().local_ranks().data();
  args.num_local_ranks = clique.key().local_ranks().size();
  args.paths = handle.paths_view.data();
  args.num_paths = handle.paths_view.size();
  args.id = clique.id().c_str();
  args.parent_id = clique.parent_id().c_str();
  args.platform_id =
      clique.platform_id().empty() ? nullptr : clique.platform_id().data();
  args.platform_id_size = clique.platform_id().size();
  args.has_peer_access = clique.has_peer_access();
  args.topology = NameIn(kTopologyClasses, ClassOf(clique.topology()));
  if (COTERIE_HAS_FIELD(args, timeout_ms)) {
    args.timeout_ms =
        std::chrono::round<std::chrono::milliseconds>(clique.timeout()).count();
  }
  return absl::OkStatus();
}

absl::Status Clique_SetTimeout(Coterie_Clique_SetTimeout_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  const std::chrono::milliseconds timeout(args.timeout_ms);
  if (timeout < kMinTimeout || timeout > kMaxTimeout) {
    return Refuse("timeout_ms is ", args.timeout_ms, ", but must be from ",
                  kMinTimeout.count(), " to ", kMaxTimeout.count(), " (",
                  ToString(kMaxTimeout), ")");
  }
  args.clique->clique->SetTimeout(timeout);
  return absl::OkStatus();
}

absl::Status Clique_GetTopologyDescription(
    Coterie_Clique_GetTopologyDescription_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  const auto text =
      std::make_shared<std::string>(args.clique->clique->topology().Describe());
  args.blob = new Coterie_Blob{text};
  args.text = text->c_str();
  args.text_size = text->size();
  return absl::OkStatus();
}

absl::Status Clique_GetCommunicator(Coterie_Clique_GetCommunicator_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  const std::shared_ptr<Clique>& clique = args.clique->clique;
  COTERIE_ASSIGN_OR_RETURN(LocalRank * rank, clique->FindRank(args.rank));
  args.communicator =
      new Coterie_Communicator{{clique, rank}, clique->environment()->waiting};
  return absl::OkStatus();
}

absl::Status Clique_Split(Coterie_Clique_Split_Args& args) {
  COTERIE_RETURN_IF_ERROR(CheckHandle("clique", args.clique));
  Clique& parent = *args.clique->clique;
  COTERIE_ASSIGN_OR_RETURN(
      const auto keys,
      KeysOf(*parent.environment(), "keys", args.keys, args.num_keys));
  COTERIE_RETURN_IF_ERROR(
      CheckList("children", args.children, args.num_keys).status());
  COTERIE_RETURN_IF_ERROR(CheckDisjointSubsets("keys", parent.key(), keys));
  const auto children =
      Split(parent, keys, std::vector<std::shared_ptr<Clique>>(keys.size()));
  if (!children.ok())
    return BlameDevices(children.status(), parent.key().devices());
  HandOut(*children, args.children);
  return absl::OkStatus();
}

}  // namespace coterie::plugin
