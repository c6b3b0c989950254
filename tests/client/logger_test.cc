// Which loggers share their record of the warnings given so far.
#include "runtime/base/logger.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

namespace coterie {
namespace {

TEST(Logger, EachSinkGetsEachWarningOnce) {
  std::vector<std::string> texts;
  const Logger::Sink sink = [&](LogLevel, const std::string& text) {
    texts.push_back(text);
  };
  const Logger logger(LogLevel::kWarning, sink);
  logger.WarnOnce("slow ", 1);
  Logger(logger).WarnOnce("slow 1");
  logger.WarnOnce("slow ", 2);
  Logger(LogLevel::kError, sink).WarnOnce("slow 3");
  Logger(LogLevel::kWarning, sink).WarnOnce("slow 1");
  EXPECT_THAT(texts, testing::ElementsAre("slow 1", "slow 2", "slow 1"));
}

TEST(Logger, StandardErrorGetsAWarningOnceFromAllClients) {
  static int num_runs = 0;  // The record outlives a run of --gtest_repeat.
  const std::string text = "slow " + std::to_string(++num_runs);
  testing::internal::CaptureStderr();
  for (int client = 0; client < 2; ++client)
    Logger(LogLevel::kWarning, nullptr).WarnOnce(text);
  EXPECT_EQ(testing::internal::GetCapturedStderr(), "coterie: " + text + "\n");
}

}  // namespace
}  // namespace coterie
