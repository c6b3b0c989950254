// Implements Store over the callbacks of a Coterie_Store.
#include "plugin/callback_store.h"

#include <chrono>
#include <string>

#include "absl/cleanup/cleanup.h"
#include "plugin/adapters.h"
#include "runtime/base/blame.h"
#include "runtime/bootstrap/time_limited_store.h"

namespace coterie::plugin {
namespace {

class CallbackStore final : public Store {
 public:
  explicit CallbackStore(const Coterie_Store& callbacks)
      : callbacks_(callbacks) {}

  absl::Status Put(const std::string& key, absl::string_view value) override {
    Coterie_Store_Put_Args args = {
        .struct_size = Coterie_Store_Put_Args_STRUCT_SIZE,
        .user_arg = callbacks_.user_arg,
        .key = key.c_str(),
        .value = value.data(),
        .value_size = value.size()};
    const absl::Status status = TakeError(callbacks_.put(&args));
    if (absl::IsAlreadyExists(status)) return absl::OkStatus();
    return Annotate(status, "the store's put failed");
  }

  Lookup TryGet(const std::string& key) override {
    return Fetch(callbacks_.try_get, key, 0, absl::StatusCode::kNotFound);
  }

  Lookup Get(const std::string& key, Duration timeout) override {
    const auto timeout_ms =
        std::chrono::ceil<std::chrono::milliseconds>(timeout);
    if (callbacks_.get == nullptr) return Store::Get(key, timeout);
    // Some stores take a timeout of zero to mean no limit.
    if (timeout_ms.count() == 0) return TryGet(key);
    return Fetch(callbacks_.get, key, timeout_ms.count(),
                 absl::StatusCode::kDeadlineExceeded);
  }

  Waiting waiting() const override {
    return callbacks_.get != nullptr ? Waiting::kInServer : Waiting::kByPolling;
  }

  void Forget(const std::string& key) override {
    if (callbacks_.delete_key == nullptr) return;
    Coterie_Store_Delete_Args args = {
        .struct_size = Coterie_Store_Delete_Args_STRUCT_SIZE,
        .user_arg = callbacks_.user_arg,
        .key = key.c_str()};
    TakeError(callbacks_.delete_key(&args)).IgnoreError();
  }

 private:
  Lookup Fetch(decltype(Coterie_Store::get) get, const std::string& key,
               int64_t timeout_ms, absl::StatusCode code_if_absent) const {
    Coterie_Store_Get_Args args = {
        .struct_size = Coterie_Store_Get_Args_STRUCT_SIZE,
        .user_arg = callbacks_.user_arg,
        .key = key.c_str(),
        .timeout_ms = timeout_ms};
    const absl::Status status = TakeError(get(&args));
    if (status.code() == code_if_absent) return std::nullopt;
    COTERIE_RETURN_IF_ERROR(Annotate(status, "the store's get failed"));

    const absl::Cleanup release = [&] {
      if (args.release != nullptr) args.release(args.release_arg);
    };
    COTERIE_RETURN_IF_ERROR(CheckValueSize(key, args.value_size));
    COTERIE_ASSIGN_OR_RETURN(
        const auto value,
        CheckList("the store's value", args.value, args.value_size));
    return std::string(value.begin(), value.end());
  }

  Coterie_Store callbacks_;
};

}  // namespace

absl::StatusOr<std::unique_ptr<Store>> WrapStore(
    const Coterie_Store* callbacks) {
  COTERIE_RETURN_IF_ERROR(
      CheckStruct("store", "Coterie_Store", callbacks,
                  COTERIE_SIZE_THROUGH(Coterie_Store, get)));
  if (callbacks->put == nullptr) return NullError("store.put");
  if (callbacks->try_get == nullptr) return NullError("store.try_get");
  Coterie_Store known = {.user_arg = callbacks->user_arg,
                         .put = callbacks->put,
                         .try_get = callbacks->try_get,
                         .get = callbacks->get};
  if (COTERIE_HAS_FIELD(*callbacks, delete_key))
    known.delete_key = callbacks->delete_key;
  const bool outlives_client = COTERIE_HAS_FIELD(*callbacks, outlives_client) &&
                               callbacks->outlives_client;
  return WithTimeLimits(
      std::make_shared<CallbackStore>(known),
      outlives_client ? LateCalls::kLeaveRunning : LateCalls::kAwait);
}

}  // namespace coterie::plugin
