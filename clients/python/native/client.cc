// The plugin's calls behind coterie.Client, and the callbacks of its store.
#include <string>
#include <vector>

#include "clients/python/native/failure_queue.h"
#include "clients/python/native/handle.h"
#include "clients/python/native/module.h"
#include "clients/python/native/values.h"

namespace coterie::python {
namespace {

Coterie_Error* PutInStore(Coterie_Store_Put_Args* args) {
  return RunCallback([args] {
    Dispatch(args->user_arg,
             nb::make_tuple("put", args->key,
                            nb::bytes(args->value, args->value_size)));
  });
}

// The plugin releases the value without the GIL, so it gets a copy.
void LendValue(const nb::object& found, Coterie_Code code_if_none,
               Coterie_Store_Get_Args& args) {
  if (found.is_none()) throw client::Error(code_if_none, "");
  const nb::bytes value(found);
  auto* copy = new std::string(value.c_str(), value.size());
  args.value = copy->data();
  args.value_size = copy->size();
  args.release = [](void* kept) { delete static_cast<std::string*>(kept); };
  args.release_arg = copy;
}

Coterie_Error* TryGetFromStore(Coterie_Store_Get_Args* args) {
  return RunCallback([args] {
    LendValue(Dispatch(args->user_arg, nb::make_tuple("try_get", args->key)),
              COTERIE_CODE_NOT_FOUND, *args);
  });
}

Coterie_Error* GetFromStore(Coterie_Store_Get_Args* args) {
  return RunCallback([args] {
    const double seconds = static_cast<double>(args->timeout_ms) / 1000;
    LendValue(Dispatch(args->user_arg,
                       nb::make_tuple("blocking_get", args->key, seconds)),
              COTERIE_CODE_DEADLINE_EXCEEDED, *args);
  });
}

Coterie_Error* DeleteFromStore(Coterie_Store_Delete_Args* args) {
  return RunCallback([args] {
    Dispatch(args->user_arg, nb::make_tuple("delete_key", args->key));
  });
}

// A `store_key` of 0 means no store.
nb::object CreateClient(const nb::list& options, uintptr_t store_key,
                        bool store_can_wait, bool store_can_delete,
                        uintptr_t tracker_key) {
  std::vector<Coterie_Option> pairs;
  for (const nb::handle option : options)
    pairs.push_back({CString(option[0]), CString(option[1])});
  const Coterie_Store store = {
      .struct_size = Coterie_Store_STRUCT_SIZE,
      .user_arg = reinterpret_cast<void*>(store_key),
      .put = &PutInStore,
      .try_get = &TryGetFromStore,
      .get = store_can_wait ? &GetFromStore : nullptr,
      .delete_key = store_can_delete ? &DeleteFromStore : nullptr,
      // A running callback holds its own reference to the Python store.
      .outlives_client = true};
  return Resource::Adopt<client::Client>(
      CallPlugin(client::Client_Create,
                 {.options = pairs.data(),
                  .num_options = pairs.size(),
                  .store = store_key == 0 ? nullptr : &store,
                  .on_failure = &OnGpuFailure,
                  .on_failure_user_arg = reinterpret_cast<void*>(tracker_key),
                  .on_wait = &RunSignalHandlers})
          .client);
}

nb::tuple DescribeClient(const Handle& client) {
  const auto pinned = client.Pin<client::Client>();
  const auto info =
      CallPlugin(client::Client_GetInfo, {.client = pinned.address});
  return nb::make_tuple(Text(info.plugin_version), Text(info.backend),
                        info.num_devices, info.timeout_ms);
}

nb::tuple CapabilitiesOfClient(const Handle& client) {
  const auto pinned = client.Pin<client::Client>();
  const auto found =
      CallPlugin(client::Client_GetCapabilities, {.client = pinned.address});
  return TupleOf(found.capabilities, found.num_capabilities);
}

void CancelClient(const Handle& client) {
  CallPlugin(client::Client_Cancel,
             {.client = client.Pin<client::Client>().address});
}

}  // namespace

void DefineClient(nb::module_& module) {
  module.def("create_client", &CreateClient);
  module.def("describe_client", &DescribeClient);
  module.def("client_capabilities", &CapabilitiesOfClient);
  module.def("cancel_client", &CancelClient);
}

}  // namespace coterie::python
