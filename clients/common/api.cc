// Loads the plugin, and creates its most common handles.
#include "clients/common/api.h"

#include <array>

#include "coterie/loader.h"

namespace coterie::client {

const Coterie_Api& Api(const char* path) {
  static const Coterie_Api* const api = [path] {
    std::array<char, 1024> message{};
    const Coterie_Api* loaded =
        Coterie_Load(path, message.data(), message.size());
    if (loaded == nullptr) throw Error(COTERIE_CODE_NOT_FOUND, message.data());
#define COTERIE_REQUIRE_ENTRY(name)                                   \
  if (!COTERIE_REQUIRE(loaded, name, message.data(), message.size())) \
    throw Error(COTERIE_CODE_UNIMPLEMENTED, message.data());
    COTERIE_FOR_EACH_FUNCTION(COTERIE_REQUIRE_ENTRY)
#undef COTERIE_REQUIRE_ENTRY
    return loaded;
  }();
  return *api;
}

Error ReadError(const Coterie_Error* error) {
  const auto info = Error_GetInfo({.error = error});
  return Error(
      info.code, info.message,
      {info.ranks_at_fault, info.ranks_at_fault + info.num_ranks_at_fault},
      {info.devices_at_fault,
       info.devices_at_fault + info.num_devices_at_fault});
}

Error TakeError(Coterie_Error* error) {
  Error taken = ReadError(error);
  Error_Destroy({.error = error});
  return taken;
}

Client MakeClient(const Options& options, const Coterie_Store* store,
                  Coterie_FailureCallback on_failure,
                  void* on_failure_user_arg) {
  std::vector<Coterie_Option> named;
  named.reserve(options.size());
  for (const auto& [name, value] : options) {
    named.push_back({name.c_str(), value.c_str()});
  }
  return Client(Client_Create({.options = named.data(),
                               .num_options = named.size(),
                               .store = store,
                               .on_failure = on_failure,
                               .on_failure_user_arg = on_failure_user_arg})
                    .client);
}

Clique MakeClique(const Client& client, int num_ranks,
                  const std::vector<int32_t>& local_ranks,
                  int64_t communication_id) {
  const Coterie_CliqueKey key = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE,
                                 .num_devices = static_cast<size_t>(num_ranks),
                                 .communication_id = communication_id};
  return Clique(Clique_Create({.client = client.get(),
                               .key = &key,
                               .local_ranks = local_ranks.data(),
                               .num_local_ranks = local_ranks.size()})
                    .clique);
}

Communicator GetCommunicator(const Clique& clique, int rank) {
  return Communicator(
      Clique_GetCommunicator({.clique = clique.get(), .rank = rank})
          .communicator);
}

Stream MakeStream(const Client& client, int device_ordinal) {
  return Stream(
      Stream_Create({.client = client.get(), .device_ordinal = device_ordinal})
          .stream);
}

}  // namespace coterie::client
