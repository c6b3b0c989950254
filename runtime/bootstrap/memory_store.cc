#include "runtime/bootstrap/memory_store.h"

namespace coterie {

absl::Status MemoryStore::Put(const std::string& key, absl::string_view value) {
  const std::scoped_lock lock(mutex_);
  values_.try_emplace(key, value);
  changed_.notify_all();
  return absl::OkStatus();
}

Store::Lookup MemoryStore::TryGet(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  const auto found = values_.find(key);
  if (found == values_.end()) return std::nullopt;
  return found->second;
}

Store::Lookup MemoryStore::Get(const std::string& key, Duration timeout) {
  {
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, timeout, [&] { return values_.contains(key); });
  }
  return TryGet(key);
}

void MemoryStore::Forget(const std::string& key) {
  const std::scoped_lock lock(mutex_);
  values_.erase(key);
}

std::shared_ptr<MemoryStore> MemoryStore::Room(const std::string& name) {
  const std::scoped_lock lock(mutex_);
  std::erase_if(rooms_, [](const auto& room) { return room.second.expired(); });
  std::shared_ptr<MemoryStore> room = rooms_[name].lock();
  if (room == nullptr) rooms_[name] = room = std::make_shared<MemoryStore>();
  return room;
}

}  // namespace coterie
