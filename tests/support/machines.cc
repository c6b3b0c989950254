#include "tests/support/machines.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <cstdlib>

#include "tests/support/require.h"

namespace coterie::test {

bool HasNamespaces() {
  return std::getenv("COTERIE_TEST_NAMESPACES") != nullptr;
}

void EnterMachine(int index) {
  if (!HasNamespaces()) {
    setenv("COTERIE_MACHINE_NAME", Cat(index).c_str(), 1);
    return;
  }
  const int space =
      open(Cat("/run/netns/10.77.0.", index + 1).c_str(), O_RDONLY | O_CLOEXEC);
  REQUIRE(space >= 0 && setns(space, CLONE_NEWNET) == 0);
  close(space);
  // UCX lists the interfaces in /sys, which shows the namespace of its mounter.
  REQUIRE(unshare(CLONE_NEWNS) == 0);
  REQUIRE(mount("sysfs", "/sys", "sysfs", MS_RDONLY, nullptr) == 0);
}

void SetLink(int machine, bool is_up) {
  REQUIRE(HasNamespaces());
  const std::string command =
      Cat("ip link set port", machine, is_up ? " master switch" : " nomaster");
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  RequireEqual(std::system(command.c_str()), 0);
}

void ForgetNeighbours() {
  REQUIRE(HasNamespaces());
  // NOLINTNEXTLINE(bugprone-command-processor): the command is a constant.
  RequireEqual(std::system("ip -all netns exec ip neigh flush all >/dev/null"),
               0);
}

}  // namespace coterie::test
