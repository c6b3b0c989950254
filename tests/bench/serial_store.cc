// Implements SerialStore. Its requests sleep through their service time, so the
// store takes no core away from the ranks.
#include "tests/bench/serial_store.h"

#include <algorithm>
#include <string_view>
#include <thread>

#include "coterie/coterie.hpp"

namespace coterie::bench {
namespace {

using SharedValue = std::shared_ptr<const std::string>;

// Ranks use these keys only once some time has passed.
bool IsForLongWaits(std::string_view key) {
  return key.starts_with("coterie/sizes/") ||
         key.starts_with("coterie/shared/") ||
         key.find("/failure") != std::string_view::npos;
}

Coterie_Error* MakeError(Coterie_Code code) {
  return client::Error_Create({.code = code}).error;
}

}  // namespace

SerialStore::SerialStore(std::chrono::nanoseconds service_time, bool has_get)
    : service_time_(service_time),
      callbacks_{.struct_size = Coterie_Store_STRUCT_SIZE, .user_arg = this} {
  callbacks_.put = [](Coterie_Store_Put_Args* args) {
    return static_cast<SerialStore*>(args->user_arg)->Put(*args);
  };
  callbacks_.try_get = [](Coterie_Store_Get_Args* args) {
    return static_cast<SerialStore*>(args->user_arg)->Get(*args);
  };
  if (has_get) callbacks_.get = callbacks_.try_get;
  callbacks_.delete_key = [](Coterie_Store_Delete_Args* args) {
    return static_cast<SerialStore*>(args->user_arg)->Delete(*args);
  };
}

StoreTraffic SerialStore::traffic() {
  const std::scoped_lock lock(mutex_);
  return traffic_;
}

std::unique_lock<std::mutex> SerialStore::Queue() {
  std::unique_lock lock(mutex_);
  busy_until_ =
      std::max(busy_until_, std::chrono::steady_clock::now()) + service_time_;
  const auto served_at = busy_until_;
  lock.unlock();
  std::this_thread::sleep_until(served_at);
  lock.lock();
  return lock;
}

Coterie_Error* SerialStore::Put(const Coterie_Store_Put_Args& args) {
  const auto lock = Queue();
  const std::string_view key = args.key;
  ++(IsForLongWaits(key) ? traffic_.waits : traffic_.writes);
  Entry& entry = entries_[args.key];
  if (entry.value != nullptr) return MakeError(COTERIE_CODE_ALREADY_EXISTS);
  ++traffic_.keys;
  if (key.ends_with("/verdict")) ++traffic_.rounds;
  entry.value = std::make_shared<std::string>(args.value, args.value_size);
  entry.is_written.notify_all();
  return nullptr;
}

Coterie_Error* SerialStore::Get(Coterie_Store_Get_Args& args) {
  auto lock = Queue();
  Entry& entry = entries_[args.key];
  const auto has_value = [&] { return entry.value != nullptr; };
  const std::chrono::milliseconds timeout(args.timeout_ms);
  if (args.timeout_ms > 0) entry.is_written.wait_for(lock, timeout, has_value);
  if (!has_value() || IsForLongWaits(args.key)) {
    ++traffic_.waits;
  } else {
    ++traffic_.reads;
    traffic_.bytes_read += std::ssize(*entry.value);
  }
  if (!has_value()) {
    return MakeError(args.timeout_ms > 0 ? COTERIE_CODE_DEADLINE_EXCEEDED
                                         : COTERIE_CODE_NOT_FOUND);
  }
  args.value = entry.value->data();
  args.value_size = entry.value->size();
  args.release_arg = new SharedValue(entry.value);
  args.release = [](void* lent) { delete static_cast<SharedValue*>(lent); };
  return nullptr;
}

Coterie_Error* SerialStore::Delete(const Coterie_Store_Delete_Args& args) {
  const auto lock = Queue();
  ++traffic_.deletes;
  // The entry stays, since a get may be waiting on it.
  SharedValue& value = entries_[args.key].value;
  if (value != nullptr) --traffic_.keys;
  value = nullptr;
  return nullptr;
}

}  // namespace coterie::bench
