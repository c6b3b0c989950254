// Calls a plugin other than the one of client::Api(), for programs that load
// several.
#ifndef COTERIE_TESTS_SUPPORT_PLUGIN_CALL_H_
#define COTERIE_TESTS_SUPPORT_PLUGIN_CALL_H_

#include <string>
#include <vector>

#include "coterie/coterie.hpp"

// Returns the arguments with the outputs filled in, or throws client::Error:
//   COTERIE_CALL(api, Client_GetInfo, .client = client).num_devices
#define COTERIE_CALL(api, name, ...)                                    \
  [&] {                                                                 \
    Coterie_##name##_Args args = {                                      \
        .struct_size = Coterie_##name##_Args_STRUCT_SIZE, __VA_ARGS__}; \
    ::coterie::test::ThrowIfFailed(api, (api)->name(&args));            \
    return args;                                                        \
  }()

namespace coterie::test {

// Only the plugin that made an error can read it.
inline void ThrowIfFailed(const Coterie_Api* api, Coterie_Error* error) {
  if (error == nullptr) return;
  const auto info = COTERIE_CALL(api, Error_GetInfo, .error = error);
  const std::string message = info.message;
  const std::vector ranks(info.ranks_at_fault,
                          info.ranks_at_fault + info.num_ranks_at_fault);
  COTERIE_CALL(api, Error_Destroy, .error = error);
  throw client::Error(info.code, message, ranks);
}

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_PLUGIN_CALL_H_
