// Implements an atomic PutFirst by consensus, using only Put and TryGet.
#include "runtime/client/atomic_store.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "absl/strings/str_cat.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/client/store_wrapper.h"

namespace coterie {
namespace {

// What the wrapped store does with a Put to a key that has a value.
enum class SecondPut : uint8_t { kNotProbed, kIsIgnored, kReplaces };

class AtomicStore final : public StoreWrapper {
 public:
  AtomicStore(std::shared_ptr<Store> store,
              std::shared_ptr<std::atomic<SecondPut>> second_put)
      : StoreWrapper(std::move(store)), second_put_(std::move(second_put)) {}

  absl::StatusOr<std::string> PutFirst(const std::string& key,
                                       absl::string_view value) override {
    if (*second_put_ == SecondPut::kNotProbed) {
      COTERIE_ASSIGN_OR_RETURN(*second_put_, Probe());
    }
    if (*second_put_ == SecondPut::kIsIgnored)
      return Store::PutFirst(key, value);

    std::vector<std::string> written;
    COTERIE_ASSIGN_OR_RETURN(std::string agreed,
                             AgreeAndPut(key, std::string(value), written));
    // The rounds have no use once `key` has its value. A slow caller that wins
    // a round because its keys are gone finds that value before it writes.
    for (const std::string& each : written) Forget(each);
    return agreed;
  }

 private:
  std::shared_ptr<Store> Wrap(std::shared_ptr<Store> store) const override {
    return std::make_shared<AtomicStore>(std::move(store), second_put_);
  }

  // This method and the two that it calls add to `written` the keys that they
  // put on the way.
  absl::StatusOr<std::string> AgreeAndPut(const std::string& key,
                                          std::string candidate,
                                          std::vector<std::string>& written) {
    constexpr int kMaxRounds = 64;
    for (int round = 0; round < kMaxRounds; ++round) {
      COTERIE_ASSIGN_OR_RETURN(const auto existing, TryGet(key));
      if (existing.has_value()) return *existing;
      COTERIE_ASSIGN_OR_RETURN(const bool is_agreed,
                               Propose(absl::StrCat(key, "/round/", round, "/"),
                                       candidate, written));
      if (is_agreed) return Store::PutFirst(key, candidate);
      // A random pause makes it likely that some later round has only one
      // caller.
      const uint32_t limit_us = 1000U << std::min(round, 7);
      std::this_thread::sleep_for(
          std::chrono::microseconds(std::random_device()() % limit_us));
    }
    return absl::UnavailableError(absl::StrCat(
        "the ranks could not agree on the store's value for ", key));
  }

  absl::StatusOr<SecondPut> Probe() {
    const std::string key = "coterie/probe/" + RandomToken();
    COTERIE_RETURN_IF_ERROR(Put(key, "first"));
    COTERIE_RETURN_IF_ERROR(Put(key, "second"));
    COTERIE_ASSIGN_OR_RETURN(const auto value, TryGet(key));
    Forget(key);
    return value == "first" ? SecondPut::kIsIgnored : SecondPut::kReplaces;
  }

  // Returns true to at most one caller with this `prefix`, and always to a
  // caller that is alone. This is the splitter of Lamport's fast mutual
  // exclusion.
  absl::StatusOr<bool> TryToWin(const std::string& prefix,
                                std::vector<std::string>& written) {
    const std::string token = RandomToken();
    COTERIE_RETURN_IF_ERROR(Put(written.emplace_back(prefix + "last"), token));
    COTERIE_ASSIGN_OR_RETURN(const auto closed, TryGet(prefix + "closed"));
    if (closed.has_value()) return false;
    COTERIE_RETURN_IF_ERROR(
        Put(written.emplace_back(prefix + "closed"), "yes"));
    COTERIE_ASSIGN_OR_RETURN(const auto last, TryGet(prefix + "last"));
    return last == token;
  }

  // One round of consensus, which waits for nobody. If it returns true to one
  // caller, every caller leaves the round with that caller's `candidate`: each
  // side writes before it reads, so either the winner sees "contested" or all
  // the losers see "value".
  absl::StatusOr<bool> Propose(const std::string& prefix,
                               std::string& candidate,
                               std::vector<std::string>& written) {
    COTERIE_ASSIGN_OR_RETURN(const bool has_won, TryToWin(prefix, written));
    if (has_won) {
      COTERIE_RETURN_IF_ERROR(
          Put(written.emplace_back(prefix + "value"), candidate));
      COTERIE_ASSIGN_OR_RETURN(const auto contested,
                               TryGet(prefix + "contested"));
      return !contested.has_value();
    }
    COTERIE_RETURN_IF_ERROR(
        Put(written.emplace_back(prefix + "contested"), "yes"));
    COTERIE_ASSIGN_OR_RETURN(const auto winners, TryGet(prefix + "value"));
    if (winners.has_value()) candidate = *winners;
    return false;
  }

  // Shared by all the namespaces of one store.
  const std::shared_ptr<std::atomic<SecondPut>> second_put_;
};

}  // namespace

std::shared_ptr<Store> WithAtomicPutFirst(std::shared_ptr<Store> store) {
  return std::make_shared<AtomicStore>(
      std::move(store),
      std::make_shared<std::atomic<SecondPut>>(SecondPut::kNotProbed));
}

}  // namespace coterie
