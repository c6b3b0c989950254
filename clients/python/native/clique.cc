// The plugin's calls behind coterie.Clique.
#include <deque>
#include <vector>

#include "clients/python/native/handle.h"
#include "clients/python/native/module.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

// The C form of a CliqueKey, or of a number of ranks.
class KeyCopy {
 public:
  explicit KeyCopy(nb::handle key) {
    if (!nb::hasattr(key, "devices")) {
      key_.num_devices = Integer<size_t>(key);
      return;
    }
    devices_ = Integers<int64_t>(key.attr("devices"));
    incarnations_ = Integers<uint64_t>(key.attr("incarnations"));
    key_.num_devices = devices_.size();
    key_.devices = devices_.data();
    key_.communication_id = Integer<int64_t>(key.attr("communication_id"));
    key_.incarnations = incarnations_.data();
    key_.num_incarnations = incarnations_.size();
  }
  KeyCopy(const KeyCopy&) = delete;
  KeyCopy& operator=(const KeyCopy&) = delete;

  const Coterie_CliqueKey* get() const { return &key_; }

 private:
  std::vector<int64_t> devices_;
  std::vector<uint64_t> incarnations_;
  Coterie_CliqueKey key_ = {.struct_size = Coterie_CliqueKey_STRUCT_SIZE};
};

// Calls a function whose only inputs are the clique and `args`.
template <typename Args>
Args CallOnClique(const Handle& clique, Args (*function)(Args),
                  std::type_identity_t<Args> args = {}) {
  const auto pinned = clique.Pin<client::Clique>();
  args.clique = pinned.address;
  return CallPlugin(function, args);
}

nb::object CreateClique(const Handle& client, nb::handle key,
                        nb::handle local_ranks, nb::handle device_ordinals) {
  const auto ranks = Integers<int32_t>(local_ranks);
  const auto ordinals = Integers<int32_t>(device_ordinals);
  return Resource::Adopt<client::Clique>(
      CallPlugin(client::Clique_Create,
                 {.client = client.Pin<client::Client>().address,
                  .key = KeyCopy(key).get(),
                  .local_ranks = ranks.data(),
                  .num_local_ranks = ranks.size(),
                  .device_ordinals = ordinals.data()})
          .clique);
}

nb::object CreateCliqueForJob(const Handle& client, nb::handle communication_id,
                              nb::handle device_ordinals) {
  const auto ordinals = Integers<int32_t>(device_ordinals);
  return Resource::Adopt<client::Clique>(
      CallPlugin(client::Clique_CreateForJob,
                 {.client = client.Pin<client::Client>().address,
                  .communication_id = Integer<int64_t>(communication_id),
                  .device_ordinal = ordinals.data()})
          .clique);
}

nb::tuple DescribeClique(const Handle& clique) {
  const auto pinned = clique.Pin<client::Clique>();
  const auto info = CallOnClique(clique, client::Clique_GetInfo);
  const Coterie_CliqueKey& key = *info.key;
  return nb::make_tuple(Text(info.id), TupleOf(key.devices, key.num_devices),
                        key.communication_id,
                        TupleOf(key.incarnations, key.num_incarnations),
                        TupleOf(info.local_ranks, info.num_local_ranks),
                        TupleOf(info.paths, info.num_paths));
}

nb::list SplitClique(const Handle& clique, nb::handle keys) {
  std::deque<KeyCopy> copies;
  std::vector<const Coterie_CliqueKey*> pointers;
  for (const nb::handle key : keys)
    pointers.push_back(copies.emplace_back(key).get());
  std::vector<Coterie_Clique*> children(pointers.size());
  CallOnClique(clique, client::Clique_Split,
               {.keys = pointers.data(),
                .num_keys = pointers.size(),
                .children = children.data()});
  nb::list resources;
  for (Coterie_Clique* child : children) {
    resources.append(child == nullptr ? nb::none()
                                      : Resource::Adopt<client::Clique>(child));
  }
  return resources;
}

nb::object RegroupClique(const Handle& clique, nb::handle excluded_ranks) {
  const auto excluded = Integers<int32_t>(excluded_ranks);
  return Resource::Adopt<client::Clique>(
      CallOnClique(clique, client::Clique_Regroup,
                   {.excluded_ranks = excluded.data(),
                    .num_excluded_ranks = excluded.size()})
          .new_clique);
}

nb::object CommunicatorOfClique(const Handle& clique, nb::handle rank) {
  return Resource::Adopt<client::Communicator>(
      CallOnClique(clique, client::Clique_GetCommunicator,
                   {.rank = Integer<int32_t>(rank)})
          .communicator);
}

nb::bytes FlightRecordOfClique(const Handle& clique) {
  const auto record = CallOnClique(clique, client::Clique_GetFlightRecord);
  const client::Blob blob(record.blob);
  return nb::bytes(record.json, record.json_size);
}

}  // namespace

void DefineClique(nb::module_& module) {
  module.def("create_clique", &CreateClique, nb::arg(), nb::arg(),
             nb::arg().none(), nb::arg().none());
  module.def("create_clique_for_job", &CreateCliqueForJob, nb::arg(), nb::arg(),
             nb::arg().none());
  module.def("describe_clique", &DescribeClique);
  module.def("split_clique", &SplitClique);
  module.def("regroup_clique", &RegroupClique);
  module.def("get_communicator", &CommunicatorOfClique);
  module.def("flight_record", &FlightRecordOfClique);
  module.def("check_health", [](const Handle& clique) {
    CallOnClique(clique, client::Clique_CheckHealth);
  });
  module.def("cancel_clique", [](const Handle& clique) {
    CallOnClique(clique, client::Clique_Cancel);
  });
  module.def("abort_clique", [](const Handle& clique) {
    return CallOnClique(clique, client::Clique_Abort).is_idle;
  });
  module.def("get_timeout_ms", [](const Handle& clique) {
    return CallOnClique(clique, client::Clique_GetInfo).timeout_ms;
  });
  module.def("set_timeout_ms", [](const Handle& clique, nb::handle timeout_ms) {
    CallOnClique(clique, client::Clique_SetTimeout,
                 {.timeout_ms = Integer<int64_t>(timeout_ms)});
  });
}

}  // namespace coterie::python
