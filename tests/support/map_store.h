// A framework's key-value store, behind the ABI's callbacks.
#ifndef COTERIE_TESTS_SUPPORT_MAP_STORE_H_
#define COTERIE_TESTS_SUPPORT_MAP_STORE_H_

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "coterie/coterie.h"

namespace coterie::test {

// Thread-safe. It must outlive the clients that use it.
class MapStore {
 public:
  struct Manners {
    bool has_get = true;     // Otherwise the plugin has to poll.
    bool write_once = true;  // Otherwise a put replaces the value.
    bool can_delete = true;
  };

  explicit MapStore(Manners manners);

  const Coterie_Store* callbacks() const { return &callbacks_; }

  // Values handed to the plugin and not yet released, by all stores.
  static int values_on_loan() { return values_on_loan_; }

  std::vector<std::string> keys() const;

  // While set, the callbacks return UNAVAILABLE with `outage_message`.
  static constexpr const char* kOutage = "the store is down";
  std::atomic<bool> puts_fail = false;
  std::atomic<bool> gets_fail = false;

  // Set these before the store is used.
  std::string outage_message = kOutage;
  // Sees each value before it is stored, and may change it or take its time.
  std::function<void(const std::string& key, std::string& value)> on_put;
  // Runs first in every callback, and may take its time.
  std::function<void(const std::string& key)> on_request;

 private:
  Coterie_Error* Put(const Coterie_Store_Put_Args& args);
  Coterie_Error* Get(Coterie_Store_Get_Args& args, Coterie_Code if_missing);
  Coterie_Error* Delete(const Coterie_Store_Delete_Args& args);

  static inline std::atomic<int> values_on_loan_ = 0;

  const Manners manners_;
  Coterie_Store callbacks_;
  mutable std::mutex mutex_;
  std::condition_variable changed_;
  std::map<std::string, std::string> values_;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_MAP_STORE_H_
