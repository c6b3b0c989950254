#include "tests/support/map_store.h"

#include <algorithm>
#include <chrono>
#include <utility>

#include "coterie/coterie.hpp"

namespace coterie::test {
namespace {

Coterie_Error* MakeError(Coterie_Code code, const char* message) {
  return client::Error_Create({.code = code, .message = message}).error;
}

MapStore& StoreOf(void* user_arg) { return *static_cast<MapStore*>(user_arg); }

}  // namespace

MapStore::MapStore(Manners manners)
    : manners_(manners),
      callbacks_{.struct_size = Coterie_Store_STRUCT_SIZE, .user_arg = this} {
  callbacks_.put = [](Coterie_Store_Put_Args* args) {
    return StoreOf(args->user_arg).Put(*args);
  };
  callbacks_.try_get = [](Coterie_Store_Get_Args* args) {
    return StoreOf(args->user_arg).Get(*args, COTERIE_CODE_NOT_FOUND);
  };
  if (manners.can_delete) {
    callbacks_.delete_key = [](Coterie_Store_Delete_Args* args) {
      return StoreOf(args->user_arg).Delete(*args);
    };
  }
  if (!manners.has_get) return;
  callbacks_.get = [](Coterie_Store_Get_Args* args) {
    return StoreOf(args->user_arg).Get(*args, COTERIE_CODE_DEADLINE_EXCEEDED);
  };
}

std::vector<std::string> MapStore::keys() const {
  const std::scoped_lock lock(mutex_);
  std::vector<std::string> keys;
  keys.reserve(values_.size());
  for (const auto& [key, value] : values_) keys.push_back(key);
  return keys;
}

Coterie_Error* MapStore::Delete(const Coterie_Store_Delete_Args& args) {
  if (on_request) on_request(args.key);
  if (puts_fail)
    return MakeError(COTERIE_CODE_UNAVAILABLE, outage_message.c_str());
  const std::scoped_lock lock(mutex_);
  values_.erase(args.key);
  return nullptr;
}

Coterie_Error* MapStore::Put(const Coterie_Store_Put_Args& args) {
  if (on_request) on_request(args.key);
  if (puts_fail)
    return MakeError(COTERIE_CODE_UNAVAILABLE, outage_message.c_str());
  std::string value(args.value, args.value_size);
  if (on_put) on_put(args.key, value);
  const std::scoped_lock lock(mutex_);
  if (manners_.write_once && values_.contains(args.key)) {
    return MakeError(COTERIE_CODE_ALREADY_EXISTS, args.key);
  }
  values_[args.key] = std::move(value);
  changed_.notify_all();
  return nullptr;
}

Coterie_Error* MapStore::Get(Coterie_Store_Get_Args& args,
                             Coterie_Code if_missing) {
  if (on_request) on_request(args.key);
  if (gets_fail)
    return MakeError(COTERIE_CODE_UNAVAILABLE, outage_message.c_str());
  std::unique_lock lock(mutex_);
  if (!changed_.wait_for(lock, std::chrono::milliseconds(args.timeout_ms),
                         [&] { return values_.contains(args.key); })) {
    return MakeError(if_missing, args.key);
  }
  // An exact copy with no NUL, so that a sanitizer sees any late or long read.
  const std::string& value = values_[args.key];
  char* copy = new char[value.size()];
  std::ranges::copy(value, copy);
  args.value = copy;
  args.value_size = value.size();
  args.release = [](void* lent) {
    delete[] static_cast<char*>(lent);
    --values_on_loan_;
  };
  args.release_arg = copy;
  ++values_on_loan_;
  return nullptr;
}

}  // namespace coterie::test
