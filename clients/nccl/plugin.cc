// Finds the plugin next to the drop-in, and makes a trial client.
#include "clients/nccl/plugin.h"

#include <dlfcn.h>
#include <unistd.h>

#include <string_view>

#include "clients/nccl/real_library.h"
#include "clients/nccl/variables.h"
#include "coterie/coterie.hpp"

namespace coterie::drop_in {
namespace {

// An empty path leaves the search to dlopen.
std::string FindPlugin() {
  std::string named = PathVariable("COTERIE_PLUGIN");
  Dl_info self = {};
  if (!named.empty() ||
      dladdr(reinterpret_cast<void*>(&ProbePlugin), &self) == 0)
    return named;
  const std::string path = self.dli_fname;
  // The plugin is under the same prefix, or in the same build tree.
  for (const char* place : {"../libcoterie.so", "../../plugin/libcoterie.so"}) {
    std::string plugin = path.substr(0, path.rfind('/') + 1) + place;
    if (access(plugin.c_str(), R_OK) == 0) return plugin;
  }
  return "";
}

}  // namespace

PluginStatus ProbePlugin() {
  PluginStatus status;
  try {
    client::Api(FindPlugin().c_str());
    const client::Client trial =
        client::MakeClient({{"nccl_library", RealPath()}});
    const auto info = client::Client_GetInfo({.client = trial.get()});
    status.timeout = Milliseconds(info.timeout_ms);
    if (std::string_view(info.backend) == "host")
      status.problem = "the backend is host, which has no GPU";
  } catch (const client::Error& error) {
    status.problem = error.what();
    status.has_bad_option = error.code() == COTERIE_CODE_INVALID_ARGUMENT;
  }
  return status;
}

}  // namespace coterie::drop_in
