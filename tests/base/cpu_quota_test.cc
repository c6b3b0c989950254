// Reads CPU quotas from folders that are laid out like /proc and /sys.
#include "runtime/base/cpu_quota.h"

#include <gtest/gtest.h>

#include <filesystem>
#include <fstream>
#include <optional>
#include <string>

#include "clients/common/temporary_directory.h"

namespace coterie {
namespace {

class CpuQuota : public testing::Test {
 protected:
  void Write(const std::string& name, const std::string& text,
             std::ios::openmode mode = std::ios::trunc) const {
    const std::filesystem::path path = root_.path() + "/" + name;
    std::filesystem::create_directories(path.parent_path());
    std::ofstream(path, mode) << text << '\n';
  }

  // Shows the cgroup `root` in `folder`. `kind` is the end of a mount's line.
  void Mount(const std::string& root, const std::string& folder,
             const std::string& kind = "cgroup2 cgroup2 rw,nsdelegate") const {
    Write("proc/mountinfo",
          "36 27 0:32 " + root + " " + root_.path() + "/" + folder +
              " rw,relatime shared:9 - " + kind,
          std::ios::app);
  }

  void WriteV1(const std::string& folder, int quota) const {
    Write(folder + "/cpu.cfs_quota_us", std::to_string(quota));
    Write(folder + "/cpu.cfs_period_us", "50000");
  }

  std::optional<double> Read() const {
    return ReadCpuQuota(root_.path() + "/proc");
  }

 private:
  client::TemporaryDirectory root_;
};

TEST_F(CpuQuota, OfAContainerIsAtTheTopOfItsNamespace) {
  // A node of a cluster has many mounts.
  for (int i = 0; i < 100; ++i) Mount("/", "volume", "tmpfs tmpfs rw");
  Mount("/", "sys");
  Write("proc/cgroup", "0::/");
  Write("sys/cpu.max", "150000 100000");
  EXPECT_EQ(Read(), 1.5);
  Write("sys/cpu.max", "max 100000");
  EXPECT_EQ(Read(), std::nullopt);
}

TEST_F(CpuQuota, IsTheSmallestOnTheWayUpFromTheOwnCgroup) {
  Mount("/", "sys");
  Write("proc/cgroup", "0::/pods/pod:1/task/leaf");
  Write("sys/pods/cpu.max", "800000 100000");
  Write("sys/pods/pod:1/cpu.max", "100000 50000");
  Write("sys/pods/pod:1/task/cpu.max", "400000 100000");
  Write("sys/pods/other/cpu.max", "1000 100000");
  EXPECT_EQ(Read(), 2);
  Write("sys/pods/pod:1/task/leaf/cpu.max", "25000 100000");
  EXPECT_EQ(Read(), 0.25);
}

TEST_F(CpuQuota, OfV1ComesFromTheCpuControllerAlone) {
  Mount("/", "unified");
  Mount("/", "cpuset", "cgroup cgroup rw,cpuset");
  Mount("/", "cpu,cpuacct", "cgroup cgroup rw,cpu,cpuacct");
  Write("proc/cgroup", "3:cpuset:/other\n2:cpu,cpuacct:/job/step\n0::/other");
  WriteV1("cpuset/job", 1000);
  WriteV1("cpu,cpuacct/other", 1000);
  WriteV1("cpu,cpuacct/job/step", -1);
  EXPECT_EQ(Read(), std::nullopt);
  WriteV1("cpu,cpuacct/job", 150000);
  EXPECT_EQ(Read(), 3);
}

TEST_F(CpuQuota, IsFoundWhereOnlyTheContainersCgroupIsMounted) {
  Mount("/docker/a\\040b", "cgroup\\040fs", "cgroup cgroup ro,cpu");
  WriteV1("cgroup fs", 200000);
  WriteV1("cgroup fs/inner", 100000);
  Write("proc/cgroup", "1:cpu:/docker/a b");
  EXPECT_EQ(Read(), 4);
  Write("proc/cgroup", "1:cpu:/docker/a b/inner");
  EXPECT_EQ(Read(), 2);
  Write("proc/cgroup", "1:cpu:/docker/a bc");
  EXPECT_EQ(Read(), std::nullopt);
}

TEST_F(CpuQuota, OfANamespaceDoesNotBindAProcessOutsideIt) {
  Mount("/", "sys");
  Write("sys/cpu.max", "100000 100000");
  Write("proc/cgroup", "0::/../other");
  EXPECT_EQ(Read(), std::nullopt);
}

TEST_F(CpuQuota, IsAbsentIfTheFilesAreMissingOrMakeNoSense) {
  EXPECT_EQ(Read(), std::nullopt);
  Write("proc/mountinfo", "- cgroup2 cgroup2 rw\n1 2 3 4 5 6 - cgroup2");
  Mount("/", "sys");
  Write("proc/cgroup", "nonsense\n0::/");
  for (const char* text : {"", "100000", "100000 0", "1 2 3", "much 100000"}) {
    Write("sys/cpu.max", text);
    EXPECT_EQ(Read(), std::nullopt) << text;
  }
}

}  // namespace
}  // namespace coterie
