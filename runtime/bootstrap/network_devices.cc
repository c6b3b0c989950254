// Lists the machine's network devices, and picks among them.
#include "runtime/bootstrap/network_devices.h"

#include <ifaddrs.h>
#include <net/if.h>
#include <sys/socket.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <system_error>
#include <vector>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "runtime/base/status_macros.h"

namespace coterie {
namespace {

using DeviceNames = std::vector<std::string>;

// Returns the interfaces that are up and have an address, those with an IPv4
// address first.
DeviceNames ListInterfaces() {
  DeviceNames names;
  ifaddrs* all = nullptr;
  if (getifaddrs(&all) != 0) return names;
  for (const int family : {AF_INET, AF_INET6}) {
    for (const ifaddrs* each = all; each != nullptr; each = each->ifa_next) {
      if (each->ifa_addr != nullptr && each->ifa_addr->sa_family == family &&
          (each->ifa_flags & IFF_RUNNING) != 0 &&
          std::ranges::count(names, each->ifa_name) == 0)
        names.emplace_back(each->ifa_name);
    }
  }
  freeifaddrs(all);
  return names;
}

// Returns the active InfiniBand and RoCE ports as UCX names them, such as
// "mlx5_0:1".
DeviceNames ListRdmaPorts() {
  DeviceNames names;
  std::error_code ignored;
  using Folder = std::filesystem::directory_iterator;
  for (const auto& device : Folder("/sys/class/infiniband", ignored)) {
    for (const auto& port : Folder(device.path() / "ports", ignored)) {
      int state = 0;
      std::ifstream(port.path() / "state") >> state;
      constexpr int kActive = 4;
      if (state != kActive) continue;
      names.push_back(absl::StrCat(device.path().filename().string(), ":",
                                   port.path().filename().string()));
    }
  }
  return names;
}

// Returns "" if there is no default route.
std::string InterfaceOfDefaultRoute() {
  std::ifstream routes("/proc/net/route");
  for (std::string line; std::getline(routes, line);) {
    std::string name;
    std::string destination;
    std::istringstream(line) >> name >> destination;
    if (destination == "00000000") return name;
  }
  return "";
}

absl::StatusOr<DeviceNames> FindNamedDevices(const std::string& option) {
  DeviceNames known = ListInterfaces();
  for (const std::string& port : ListRdmaPorts()) known.push_back(port);
  DeviceNames chosen;
  for (const absl::string_view word :
       absl::StrSplit(option, absl::ByAnyChar(", \t"), absl::SkipEmpty())) {
    auto found = std::ranges::find(known, word);
    if (found == known.end()) {
      found = std::ranges::find_if(known, [&](const std::string& name) {
        return absl::EqualsIgnoreCase(name, word) ||
               absl::StartsWithIgnoreCase(name, absl::StrCat(word, ":"));
      });
    }
    if (found == known.end()) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the option network_interface names \"", absl::Utf8SafeCEscape(word),
          "\", but the interfaces of this machine that are up are ",
          known.empty() ? "none" : absl::StrJoin(known, ", ")));
    }
    chosen.push_back(*found);
  }
  return chosen;
}

bool LeadsToOtherMachines(const std::string& name) {
  return name != "lo" && !name.starts_with("docker") &&
         !name.starts_with("virbr");
}

// Returns at most one name.
DeviceNames FindDefaultInterface() {
  const DeviceNames interfaces = ListInterfaces();
  auto found = std::ranges::find(interfaces, InterfaceOfDefaultRoute());
  if (found == interfaces.end())
    found = std::ranges::find_if(interfaces, LeadsToOtherMachines);
  return found == interfaces.end() ? DeviceNames() : DeviceNames{*found};
}

absl::Status NoInterfaceError() {
  return absl::FailedPreconditionError(
      "the ranks are on several machines, but no network interface of this "
      "machine is up that could reach them; the option network_interface "
      "names one");
}

}  // namespace

// Left to itself, UCX listens on every interface, and may prefer a bridge for
// containers to a slower card that leads to the other machines.
absl::StatusOr<std::string> ChooseDevices(const std::string& option,
                                          bool can_use_loopback) {
  COTERIE_ASSIGN_OR_RETURN(const DeviceNames named, FindNamedDevices(option));
  if (!named.empty()) return absl::StrJoin(named, ",");
  if (std::getenv("UCX_NET_DEVICES") != nullptr) return "";
  if (can_use_loopback) return "lo";
  DeviceNames chosen = ListRdmaPorts();
  for (const std::string& name : FindDefaultInterface()) chosen.push_back(name);
  if (chosen.empty()) return NoInterfaceError();
  return absl::StrJoin(chosen, ",");
}

}  // namespace coterie
