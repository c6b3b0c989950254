#include "tests/fault/chaos/callback_store.h"

#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <fstream>
#include <iterator>
#include <string_view>
#include <utility>

#include "coterie/coterie.hpp"
#include "tests/support/require.h"

namespace coterie::chaos {
namespace {

Coterie_Error* MakeError(Coterie_Code code) {
  return client::Error_Create({.code = code, .message = "the test's store"})
      .error;
}

}  // namespace

CallbackStore::CallbackStore(std::string folder, FaultInjector& injector)
    : folder_(std::move(folder)),
      injector_(injector),
      callbacks_{.struct_size = Coterie_Store_STRUCT_SIZE,
                 .user_arg = this,
                 .put = Put,
                 .try_get = TryGet} {}

Coterie_Error* CallbackStore::Put(Coterie_Store_Put_Args* args) {
  const auto& self = *static_cast<CallbackStore*>(args->user_arg);
  // These keys are put once for a client, or only after a long wait, so they
  // mark no stage of a call.
  const std::string_view key = args->key;
  const bool is_stage =
      !key.starts_with("coterie/probe/") && !key.starts_with("coterie/sizes/");
  if (is_stage) self.injector_.PassCheckpoint();
  // A link appears whole or not at all, whenever this process is killed.
  const std::string draft = self.PathOf(test::Cat("draft/", gettid()));
  std::ofstream(draft, std::ios::binary)
      .write(args->value, static_cast<std::streamsize>(args->value_size));
  const int error =
      link(draft.c_str(), self.PathOf(args->key).c_str()) == 0 ? 0 : errno;
  unlink(draft.c_str());
  if (is_stage) self.injector_.PassCheckpoint();
  if (error == 0) return nullptr;
  return MakeError(error == EEXIST ? COTERIE_CODE_ALREADY_EXISTS
                                   : COTERIE_CODE_INTERNAL);
}

Coterie_Error* CallbackStore::TryGet(Coterie_Store_Get_Args* args) {
  const auto& self = *static_cast<CallbackStore*>(args->user_arg);
  const std::string path = self.PathOf(args->key);
  if (access(path.c_str(), F_OK) != 0) return MakeError(COTERIE_CODE_NOT_FOUND);
  std::ifstream file(path, std::ios::binary);
  // The plugin copies it before this thread can ask again.
  thread_local std::string value;
  value.assign(std::istreambuf_iterator<char>(file), {});
  args->value = value.data();
  args->value_size = value.size();
  return nullptr;
}

std::string CallbackStore::PathOf(std::string key) const {
  std::ranges::replace(key, '/', '.');
  return folder_ + "/" + key;
}

}  // namespace coterie::chaos
