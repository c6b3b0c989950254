// Implements the store's callbacks, and the rounds that carry its puts.
#include "clients/nccl/replicated_store.h"

#include <algorithm>
#include <cstring>
#include <string_view>
#include <utility>

#include "clients/nccl/callback_targets.h"
#include "coterie/coterie.hpp"

namespace coterie::drop_in {
namespace {

// What a rank gives to a round.
struct Packet {
  uint16_t size;
  bool has_finished;  // Its call has ended, and it has nothing more to send.
  char bytes[RealComm::kMaxGatherSize - 4];
};

// In a rank's stream of bytes, this comes before each key and its value.
struct PutHeader {
  uint32_t key_size;
  uint32_t value_size;
};

client::Error StoreIsDown() {
  return {COTERIE_CODE_UNAVAILABLE,
          "ranks on several machines have a store only while they create a "
          "communicator or a window, unless COTERIE_STORE_DIRECTORY is set"};
}

template <typename Body>
Coterie_Error* CallStore(void* user_arg, const Body& body) {
  const auto make_error = [](Coterie_Code code, const char* message) {
    return client::Error_Create({.code = code, .message = message}).error;
  };
  try {
    const auto store = CallbackTargets<ReplicatedStore>::Find(user_arg);
    if (store == nullptr) throw StoreIsDown();
    body(*store);
    return nullptr;
  } catch (const client::Error& error) {
    return make_error(error.code(), error.what());
  } catch (const std::exception& error) {
    return make_error(COTERIE_CODE_INTERNAL, error.what());
  }
}

}  // namespace

Coterie_Store ReplicatedStore::MakeCallbacks() {
  const auto put = [](Coterie_Store_Put_Args* args) {
    return CallStore(args->user_arg, [&](ReplicatedStore& store) {
      store.Put(args->key, {args->value, args->value_size});
    });
  };
  const auto get = [](Coterie_Store_Get_Args* args) {
    return CallStore(args->user_arg, [&](ReplicatedStore& store) {
      auto* value =
          new std::string(store.Get(args->key, Milliseconds(args->timeout_ms)));
      args->value = value->data();
      args->value_size = value->size();
      args->release = [](void* own) { delete static_cast<std::string*>(own); };
      args->release_arg = value;
    });
  };
  return {.struct_size = Coterie_Store_STRUCT_SIZE,
          .user_arg = CallbackTargets<ReplicatedStore>::Add(shared_from_this()),
          .put = put,
          .try_get = get,
          .get = get,
          .outlives_client = true};
}

// It returns only once a round has carried the value, because the plugin may
// next wait outside the store for a rank that needs the value.
void ReplicatedStore::Put(const std::string& key, const std::string& value) {
  // These keys are for failures. The plugin writes them in the background, and
  // would start a round while the other ranks are not waiting for the store.
  if (key.starts_with("coterie/shared/")) throw StoreIsDown();
  std::unique_lock lock(mutex_);
  ThrowUnlessServing();
  const PutHeader header = {static_cast<uint32_t>(key.size()),
                            static_cast<uint32_t>(value.size())};
  outgoing_.append(reinterpret_cast<const char*>(&header), sizeof header);
  outgoing_.append(key).append(value);
  const uint64_t end = num_bytes_put_ +=
      sizeof header + key.size() + value.size();
  changed_.notify_all();
  changed_.wait(lock,
                [&] { return num_bytes_applied_ >= end || !is_serving_; });
  if (num_bytes_applied_ < end) throw StoreIsDown();
}

std::string ReplicatedStore::Get(const std::string& key, Milliseconds timeout) {
  std::unique_lock lock(mutex_);
  if (values_.contains(key)) return values_[key];
  if (timeout.count() == 0) throw client::Error(COTERIE_CODE_NOT_FOUND, key);
  const auto awaited = awaited_keys_.insert(key);
  changed_.notify_all();
  changed_.wait_for(lock, timeout,
                    [&] { return values_.contains(key) || !is_serving_; });
  awaited_keys_.erase(awaited);
  if (values_.contains(key)) return values_[key];
  ThrowUnlessServing();
  throw client::Error(COTERIE_CODE_DEADLINE_EXCEEDED, key);
}

void ReplicatedStore::ThrowUnlessServing() const {
  if (!is_serving_ || has_call_ended_) throw StoreIsDown();
}

void ReplicatedStore::Serve(RealComm& comm, const std::function<void()>& call,
                            const std::function<void()>& cancel,
                            const Check& check) {
  std::unique_lock lock(mutex_);
  // The values of an earlier call have all been read.
  values_.clear();
  has_call_ended_ = false;
  is_serving_ = true;
  lock.unlock();
  const std::shared_future<void> called = StartDetached([&] {
    try {
      call();
    } catch (...) {
      SetFlag(has_call_ended_, true);
      throw;
    }
    SetFlag(has_call_ended_, true);
  });
  try {
    RunRounds(comm, check);
  } catch (...) {
    SetFlag(is_serving_, false);
    cancel();
    called.wait();
    throw;
  }
  SetFlag(is_serving_, false);
  called.get();
}

void ReplicatedStore::RunRounds(RealComm& comm, const Check& check) {
  while (!Receive(comm.AllGather(AwaitNextPacket(check), check))) check();
}

std::string ReplicatedStore::AwaitNextPacket(const Check& check) {
  const auto needs_round = [&] {
    return has_call_ended_ || !outgoing_.empty() ||
           std::ranges::any_of(awaited_keys_, [&](const std::string& key) {
             return !values_.contains(key);
           });
  };
  std::unique_lock lock(mutex_);
  while (!changed_.wait_for(lock, Milliseconds(50), needs_round)) {
    lock.unlock();
    check();
    lock.lock();
  }
  Packet packet = {};
  packet.size = outgoing_.copy(packet.bytes, sizeof packet.bytes);
  outgoing_.erase(0, packet.size);
  num_bytes_sent_ += packet.size;
  packet.has_finished = has_call_ended_ && outgoing_.empty();
  return {reinterpret_cast<const char*>(&packet), sizeof packet};
}

bool ReplicatedStore::Receive(const std::string& packets) {
  const std::scoped_lock lock(mutex_);
  incoming_.resize(packets.size() / sizeof(Packet));
  bool have_all_finished = true;
  for (size_t rank = 0; rank < incoming_.size(); ++rank) {
    Packet packet;
    std::memcpy(&packet, &packets[rank * sizeof packet], sizeof packet);
    have_all_finished &= packet.has_finished;
    incoming_[rank] += std::string_view(packet.bytes, sizeof packet.bytes)
                           .substr(0, packet.size);
    ApplyWholePuts(incoming_[rank]);
  }
  num_bytes_applied_ = num_bytes_sent_;
  changed_.notify_all();
  return have_all_finished;
}

void ReplicatedStore::ApplyWholePuts(std::string& incoming) {
  for (PutHeader header; incoming.size() >= sizeof header;) {
    std::memcpy(&header, incoming.data(), sizeof header);
    const size_t value_start = sizeof header + header.key_size;
    if (incoming.size() < value_start + header.value_size) return;
    values_.try_emplace(incoming.substr(sizeof header, header.key_size),
                        incoming, value_start, header.value_size);
    incoming.erase(0, value_start + header.value_size);
  }
}

void ReplicatedStore::SetFlag(bool& flag, bool value) {
  const std::scoped_lock lock(mutex_);
  flag = value;
  changed_.notify_all();
}

}  // namespace coterie::drop_in
