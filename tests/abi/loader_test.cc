// The table's head, and the helpers that load it.
#include "coterie/loader.h"

#include <gtest/gtest.h>

#include <array>
#include <cstddef>
#include <string>

#include "coterie/coterie.hpp"
#include "tests/support/scoped_variable.h"

namespace coterie::test {
namespace {

TEST(Table, MatchesTheHeader) {
  const Coterie_Api& api = client::Api();
  EXPECT_EQ(api.struct_size, sizeof(Coterie_Api));
  EXPECT_EQ(api.version.struct_size, Coterie_ApiVersion_STRUCT_SIZE);
  EXPECT_EQ(api.version.major_version, COTERIE_API_MAJOR);
  EXPECT_EQ(api.version.minor_version, COTERIE_API_MINOR);
}

TEST(Loader, TellsWhatAnOlderTableLacks) {
  Coterie_Api older = client::Api();
  older.struct_size = offsetof(Coterie_Api, Communicator_EndGroup);
  EXPECT_TRUE(COTERIE_HAS(&older, Communicator_BeginGroup));
  EXPECT_FALSE(COTERIE_HAS(&older, Communicator_EndGroup));
}

std::string WhyNotLoaded(const char* path) {
  std::array<char, 256> message{};
  EXPECT_EQ(Coterie_Load(path, message.data(), message.size()), nullptr);
  return message.data();
}

TEST(Loader, SaysWhyItFailed) {
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "no-such-plugin.so",
                      WhyNotLoaded("./no-such-plugin.so"));
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "not a Coterie plugin",
                      WhyNotLoaded("libm.so.6"));
}

TEST(Loader, TakesATildeForTheHomeFolder) {
  const ScopedVariable home("HOME", "/no-such-home");
  EXPECT_PRED_FORMAT2(testing::IsSubstring, "/no-such-home/plugin.so",
                      WhyNotLoaded("~/plugin.so"));
}

}  // namespace
}  // namespace coterie::test
