// Asks the plugin for its versions and capabilities, and formats them.
#include "clients/cli/support/facts.h"

#include <dlfcn.h>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace coterie::cli {
namespace {

std::string PluginPath() {
  Dl_info library = {};
  dladdr(reinterpret_cast<void*>(client::Api().Client_Create), &library);
  return library.dli_fname != nullptr ? library.dli_fname : "";
}

}  // namespace

Facts GatherFacts(const client::Client& client) {
  const auto info = client::Client_GetInfo({.client = client.get()});
  const auto found = client::Client_GetCapabilities({.client = client.get()});
  const Coterie_ApiVersion& abi = client::Api().version;
  return {
      .plugin_version = info.plugin_version,
      .plugin_path = PluginPath(),
      .abi_version = absl::StrCat(abi.major_version, ".", abi.minor_version),
      .backend = info.backend,
      .capabilities = {found.capabilities, found.num_capabilities}};
}

std::vector<std::string> FactsAsText(const Facts& facts) {
  std::vector<std::string> lines;
  const auto add = [&](const char* name, const std::string& value) {
    lines.push_back(absl::StrFormat("%-14s %s", name, value));
  };
  add("command", COTERIE_VERSION);
  add("plugin", absl::StrCat(facts.plugin_version, ", ABI ", facts.abi_version,
                             ", ", facts.plugin_path));
  add("backend", facts.backend);
  lines.emplace_back();
  for (const Coterie_Capability& capability : facts.capabilities) {
    add(capability.name,
        absl::StrCat(capability.is_available ? "yes  " : "no   ",
                     capability.detail));
  }
  return lines;
}

Json FactsAsJson(const Facts& facts) {
  Json capabilities = Json::array();
  for (const Coterie_Capability& capability : facts.capabilities) {
    capabilities.push_back({{"name", capability.name},
                            {"available", capability.is_available},
                            {"detail", capability.detail}});
  }
  return {{"command_version", COTERIE_VERSION},
          {"plugin_version", facts.plugin_version},
          {"plugin_path", facts.plugin_path},
          {"abi_version", facts.abi_version},
          {"backend", facts.backend},
          {"capabilities", capabilities}};
}

}  // namespace coterie::cli
