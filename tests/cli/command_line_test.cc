#include "clients/cli/command_line.h"

#include <string>
#include <string_view>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace coterie::cli {
namespace {

using ::testing::HasSubstr;

class NestedCommand : public testing::Test {
 protected:
  static constexpr int kStatus = 7;

  int Run(std::vector<std::string> words) {
    words.insert(words.begin(), "shop");
    std::vector<char*> argv;
    argv.reserve(words.size());
    for (std::string& word : words) argv.push_back(word.data());
    const Command show = {
        .name = "show",
        .flags = {{"FILE", "", "", [&](std::string_view text) { file = text; }},
                  Switch("--loud", "", is_loud)},
        .run = [] { return kStatus; }};
    testing::internal::CaptureStderr();
    const int status = RunCommandLine(
        static_cast<int>(argv.size()), argv.data(),
        {.name = "shop",
         .subcommands = {{.name = "program", .subcommands = {show}}}});
    err = testing::internal::GetCapturedStderr();
    return status;
  }

  std::string file;
  bool is_loud = false;
  std::string err;
};

TEST_F(NestedCommand, GetsItsPositionalArgumentAndFlags) {
  EXPECT_EQ(Run({"program", "show", "--loud", "a file"}), kStatus);
  EXPECT_EQ(file, "a file");
  EXPECT_TRUE(is_loud);
}

TEST_F(NestedCommand, RequiresItsPositionalArgument) {
  EXPECT_EQ(Run({"program", "show"}), kExitUsage);
  EXPECT_THAT(err, HasSubstr("FILE is required"));
}

TEST_F(NestedCommand, IsListedByItsParent) {
  EXPECT_EQ(Run({"program"}), kExitUsage);
  EXPECT_THAT(err, HasSubstr("shop program"));
  EXPECT_THAT(err, HasSubstr("show"));
}

}  // namespace
}  // namespace coterie::cli
