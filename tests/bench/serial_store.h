// A store that serves one request at a time, as torch's TCPStore does, and
// counts its requests.
#ifndef COTERIE_TESTS_BENCH_SERIAL_STORE_H_
#define COTERIE_TESTS_BENCH_SERIAL_STORE_H_

#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <unordered_map>

#include "coterie/coterie.h"

namespace coterie::bench {

struct StoreTraffic {
  int64_t requests() const { return writes + reads + deletes + waits; }

  // These depend on the protocol alone.
  int64_t writes = 0;
  int64_t reads = 0;  // Only reads that found a value.
  int64_t deletes = 0;
  int64_t bytes_read = 0;
  int64_t rounds = 0;  // All-gathers.
  int64_t keys = 0;    // In the store at present.

  // The requests whose number grows with the time that ranks wait: reads that
  // found nothing, the comparison of sizes, and the watch for failures.
  int64_t waits = 0;
};

// It keeps the first value of a key. Thread-safe.
class SerialStore {
 public:
  // Requests queue up, and each takes `service_time`. A blocking get leaves the
  // queue while it waits for its value.
  SerialStore(std::chrono::nanoseconds service_time, bool has_get);

  const Coterie_Store* callbacks() const { return &callbacks_; }
  StoreTraffic traffic();

 private:
  // Each key wakes only its own waiters, who may be many.
  struct Entry {
    std::shared_ptr<const std::string> value;
    std::condition_variable is_written;
  };

  // Returns, with the lock, once the request has had its turn.
  std::unique_lock<std::mutex> Queue();
  Coterie_Error* Put(const Coterie_Store_Put_Args& args);
  Coterie_Error* Get(Coterie_Store_Get_Args& args);
  Coterie_Error* Delete(const Coterie_Store_Delete_Args& args);

  const std::chrono::nanoseconds service_time_;
  Coterie_Store callbacks_;
  std::mutex mutex_;
  std::chrono::steady_clock::time_point busy_until_;
  std::unordered_map<std::string, Entry> entries_;
  StoreTraffic traffic_;
};

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_SERIAL_STORE_H_
