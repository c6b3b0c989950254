// NCCL's settings must be found where NCCL finds them, and read as it reads
// them.
#include "runtime/backends/gpu/common/nccl_settings.h"

#include <gtest/gtest.h>

#include <cstdlib>
#include <fstream>
#include <string>

#include "clients/common/temporary_directory.h"
#include "tests/support/scoped_variable.h"

namespace coterie::gpu {
namespace {

class NcclSettings : public testing::Test {
 protected:
  static constexpr char kName[] = "NCCL_SETTING_UNDER_TEST";

  std::string Write(const std::string& file, const std::string& text) const {
    std::string path = std::string(folder_.path()) + "/" + file;
    std::ofstream(path) << text;
    return path;
  }

  static std::string Found() {
    const auto setting = FindNcclSetting(kName);
    return setting ? setting->value + " from " + setting->source : "nothing";
  }

  const client::TemporaryDirectory folder_;
  const test::ScopedVariable home_{"HOME", std::string(folder_.path())};
  const test::ScopedVariable no_file_{"NCCL_CONF_FILE", nullptr};
};

TEST_F(NcclSettings, TheEnvironmentComesBeforeTheFiles) {
  EXPECT_EQ(Found(), "nothing");
  const std::string path = Write(".nccl.conf", "NCCL_SETTING_UNDER_TEST=1\n");
  EXPECT_EQ(Found(), "1 from " + path);
  EXPECT_EQ(std::getenv(kName), nullptr);
  for (const std::string value : {"2", ""}) {
    const test::ScopedVariable variable(kName, value);
    EXPECT_EQ(Found(), value + " from the environment");
  }
  const test::ScopedVariable copied_by_nccl(kName, "1");
  EXPECT_EQ(Found(), "1 from " + path);
}

TEST_F(NcclSettings, ANamedFileReplacesTheHomeFolders) {
  Write(".nccl.conf", "NCCL_SETTING_UNDER_TEST=1\n");
  const std::string path = Write("named", "");
  const test::ScopedVariable named("NCCL_CONF_FILE", path);
  EXPECT_EQ(Found(), "nothing");
  Write("named", "NCCL_SETTING_UNDER_TEST=2");
  EXPECT_EQ(Found(), "2 from " + path);
}

TEST_F(NcclSettings, TheFirstExactDefinitionCounts) {
  const std::string path = Write(".nccl.conf",
                                 "#NCCL_SETTING_UNDER_TEST=1\n"
                                 "NCCL_SETTING_UNDER_TEST_TOO=2\n"
                                 "NCCL_SETTING_UNDER_TEST = 3\n"
                                 "NCCL_SETTING_UNDER_TEST=a=4\r\n"
                                 "NCCL_SETTING_UNDER_TEST=5\n");
  EXPECT_EQ(Found(), "a=4 from " + path);
}

TEST_F(NcclSettings, NumbersAreReadAsInC) {
  EXPECT_EQ(NcclSetting{" 1 "}.AsInteger(), 1);
  EXPECT_EQ(NcclSetting{"0x10"}.AsInteger(), 16);
  EXPECT_EQ(NcclSetting{"true"}.AsInteger(), 0);
  EXPECT_EQ(NcclSetting{""}.AsInteger(), std::nullopt);
  EXPECT_EQ(NcclSetting{"99999999999999999999"}.AsInteger(), std::nullopt);
}

}  // namespace
}  // namespace coterie::gpu
