// Logs to standard error by default, and remembers the warnings given so far.
#include "runtime/base/logger.h"

#include <cstdio>
#include <mutex>
#include <set>
#include <utility>

#include "runtime/base/per_process.h"

namespace coterie {
namespace {

void LogToStandardError(LogLevel /*level*/, const std::string& message) {
  std::fprintf(stderr, "coterie: %s\n", message.c_str());
}

}  // namespace

struct Logger::Warnings {
  // Returns false if `text` has been added before.
  bool Add(const std::string& text) {
    const std::scoped_lock lock(mutex);
    return texts.insert(text).second;
  }

  std::mutex mutex;
  std::set<std::string> texts;
};

Logger::Logger(LogLevel threshold, Sink sink)
    : threshold_(threshold),
      warnings_(sink ? std::make_shared<Warnings>() : nullptr),
      sink_(sink ? std::move(sink) : LogToStandardError) {}

void Logger::WarnIfNew(const std::string& text) const {
  Warnings& given = warnings_ != nullptr ? *warnings_ : PerProcess<Warnings>();
  if (given.Add(text)) sink_(LogLevel::kWarning, text);
}

}  // namespace coterie
