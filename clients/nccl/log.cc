// Writes messages to standard error, and counts calls.
#include "clients/nccl/log.h"

#include <unistd.h>

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <mutex>
#include <set>

#include "clients/nccl/variables.h"

namespace coterie::drop_in {
namespace {

std::atomic<uint64_t> num_served = 0;
std::atomic<uint64_t> num_forwarded = 0;
pid_t counting_process = 0;

Coterie_LogLevel ChosenLevel() {
  const std::string name = ChoiceVariable("COTERIE_LOG_LEVEL");
  if (name == "error") return COTERIE_LOG_ERROR;
  if (name == "info") return COTERIE_LOG_INFO;
  return name == "debug" ? COTERIE_LOG_DEBUG : COTERIE_LOG_WARNING;
}

void LogSummary() {
  // A forked child has inherited the counts.
  if (getpid() != counting_process) return;
  Log(COTERIE_LOG_INFO,
      std::to_string(num_served) + " calls went through Coterie, and " +
          std::to_string(num_forwarded) + " straight to NCCL");
}

}  // namespace

void Log(Coterie_LogLevel level, const std::string& message) {
  if (level > ChosenLevel()) return;
  std::fprintf(stderr, "coterie drop-in [%d]: %s\n", getpid(), message.c_str());
}

void WarnOnce(const std::string& message) {
  static std::mutex mutex;
  static auto& given = *new std::set<std::string>;
  const std::scoped_lock lock(mutex);
  if (given.insert(message).second) Log(COTERIE_LOG_WARNING, message);
}

void CountCall(Route route) {
  static const bool has_summary = [] {
    counting_process = getpid();
    return ChosenLevel() >= COTERIE_LOG_INFO && std::atexit(LogSummary) == 0;
  }();
  if (has_summary) ++(route == Route::kCoterie ? num_served : num_forwarded);
}

}  // namespace coterie::drop_in
