// Part of coterie/coterie.hpp: loading the plugin, and calling its table.
#ifndef COTERIE_CLIENT_TABLE_HPP_
#define COTERIE_CLIENT_TABLE_HPP_

#include <array>

#include "coterie/client/error.hpp"
#include "coterie/client/version.hpp"
#include "coterie/coterie.h"
#include "coterie/loader.h"

namespace coterie::client {
inline namespace COTERIE_INTERNAL_VERSION {

// The plugin's function table. The first call that succeeds loads the plugin:
// from `path`, or else from COTERIE_PLUGIN, or else from the program's library
// path. Later calls ignore `path`. A plugin that lacks a function of this
// header is refused. Thread-safe.
inline const Coterie_Api& Api(const char* path = nullptr) {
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

// Copies the contents of `error`, which must not be null, and stays its
// owner's.
inline Error ReadError(const Coterie_Error* error);

// Like ReadError, and destroys `error`.
inline Error TakeError(Coterie_Error* error);

// Takes and throws `error`, unless it is null.
inline void ThrowIfError(Coterie_Error* error) {
  if (error != nullptr) throw TakeError(error);
}

// Each entry of the table has a function of the same name. It fills in
// `struct_size`, and returns its arguments with the outputs set:
//   int rank = Communicator_GetInfo({.communicator = communicator}).rank;

#define COTERIE_DEFINE_CALL(name)                                 \
  inline Coterie_##name##_Args name(Coterie_##name##_Args args) { \
    args.struct_size = Coterie_##name##_Args_STRUCT_SIZE;         \
    ThrowIfError(Api().name(&args));                              \
    return args;                                                  \
  }
COTERIE_FOR_EACH_FUNCTION(COTERIE_DEFINE_CALL)
#undef COTERIE_DEFINE_CALL

inline Error ReadError(const Coterie_Error* error) {
  Coterie_Error_GetInfo_Args args{};
  args.error = error;
  const auto info = Error_GetInfo(args);
  return Error(
      info.code, info.message,
      {info.ranks_at_fault, info.ranks_at_fault + info.num_ranks_at_fault},
      {info.devices_at_fault,
       info.devices_at_fault + info.num_devices_at_fault});
}

inline Error TakeError(Coterie_Error* error) {
  Error taken = ReadError(error);
  Coterie_Error_Destroy_Args args{};
  args.error = error;
  Error_Destroy(args);
  return taken;
}

}  // namespace COTERIE_INTERNAL_VERSION
}  // namespace coterie::client

#endif  // COTERIE_CLIENT_TABLE_HPP_
