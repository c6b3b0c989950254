// PutFirst on stores that replace values, or that show them late.
#include "runtime/client/atomic_store.h"

#include <gtest/gtest.h>

#include <chrono>
#include <future>
#include <map>
#include <memory>
#include <mutex>
#include <random>
#include <set>
#include <string>
#include <thread>
#include <vector>

namespace coterie {
namespace {

// Replaces values, and pauses at random so that its callers interleave.
class ReplacingStore final : public Store {
 public:
  absl::Status Put(const std::string& key, absl::string_view value) override {
    Pause();
    const std::scoped_lock lock(mutex_);
    values_[key] = std::string(value);
    return absl::OkStatus();
  }

  Lookup TryGet(const std::string& key) override {
    Pause();
    const std::scoped_lock lock(mutex_);
    if (!values_.contains(key)) return std::nullopt;
    return values_[key];
  }

  void Forget(const std::string& key) override {
    Pause();
    const std::scoped_lock lock(mutex_);
    values_.erase(key);
  }

  size_t size() {
    const std::scoped_lock lock(mutex_);
    return values_.size();
  }

 private:
  static void Pause() {
    std::this_thread::sleep_for(
        std::chrono::microseconds(std::random_device()() % 200));
  }

  std::mutex mutex_;
  std::map<std::string, std::string> values_;
};

TEST(AtomicStore, GivesAllCallersOneValueThoughTheStoreReplacesValues) {
  const auto inner = std::make_shared<ReplacingStore>();
  const auto store = WithAtomicPutFirst(inner);
  const std::set<std::string> offers = {"a", "b", "c", "d"};
  for (int round = 0; round < 50; ++round) {
    const std::string key = std::to_string(round);
    std::vector<std::future<absl::StatusOr<std::string>>> calls;
    calls.reserve(offers.size());
    for (const std::string& offer : offers) {
      calls.push_back(std::async(std::launch::async,
                                 [&] { return store->PutFirst(key, offer); }));
    }
    std::set<std::string> results;
    for (auto& call : calls) results.insert(call.get().value_or("an error"));
    results.insert(store->TryGet(key)->value_or("nothing"));
    ASSERT_EQ(results.size(), 1);
    ASSERT_TRUE(offers.contains(*results.begin()));
    ASSERT_EQ(inner->size(), round + 1) << "a key of the agreement is left";
  }
}

// Like an NFS client that remembers for a while that a file was missing.
class LaggingStore final : public Store {
 public:
  absl::Status Put(const std::string& /*key*/,
                   absl::string_view /*value*/) override {
    return absl::OkStatus();
  }

  Lookup TryGet(const std::string& /*key*/) override {
    if (++num_lookups_ < 5) return std::nullopt;
    return "theirs";
  }

 private:
  int num_lookups_ = 0;
};

TEST(PutFirst, DoesNotTakeAHiddenValueForItsOwn) {
  EXPECT_EQ(LaggingStore().PutFirst("key", "mine").value_or(""), "theirs");
}

}  // namespace
}  // namespace coterie
