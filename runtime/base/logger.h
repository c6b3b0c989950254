// The runtime's log, which goes to a sink that the client chooses.
#ifndef COTERIE_RUNTIME_BASE_LOGGER_H_
#define COTERIE_RUNTIME_BASE_LOGGER_H_

#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include "absl/strings/str_cat.h"

namespace coterie {

// The enumerators have the same values as in the C ABI.
enum class LogLevel : uint8_t { kError = 1, kWarning, kInfo, kDebug };

// Passes each message that is at least as severe as `threshold` to a sink.
// Thread-safe if the sink is.
class Logger {
 public:
  using Sink = std::function<void(LogLevel, const std::string&)>;

  // With an empty `sink`, the messages go to standard error.
  Logger(LogLevel threshold, Sink sink);

  template <typename... Parts>
  void Log(LogLevel level, const Parts&... parts) const {
    if (level <= threshold_) sink_(level, absl::StrCat(parts...));
  }

  // Logs a warning, unless this logger or a copy of it has logged the same text
  // before. A process's loggers that write to standard error count as one,
  // since a framework may make a client for each of its groups.
  template <typename... Parts>
  void WarnOnce(const Parts&... parts) const {
    if (LogLevel::kWarning <= threshold_) WarnIfNew(absl::StrCat(parts...));
  }

 private:
  struct Warnings;

  void WarnIfNew(const std::string& text) const;

  LogLevel threshold_;
  std::shared_ptr<Warnings> warnings_;  // Null for standard error.
  Sink sink_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_LOGGER_H_
