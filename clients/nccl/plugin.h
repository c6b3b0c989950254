// Loads the plugin, and finds out whether it can serve this process.
#ifndef COTERIE_CLIENTS_NCCL_PLUGIN_H_
#define COTERIE_CLIENTS_NCCL_PLUGIN_H_

#include <string>

#include "clients/nccl/waiting.h"

namespace coterie::drop_in {

struct PluginStatus {
  // Why the plugin cannot serve a GPU here. It is empty if the plugin can.
  std::string problem;
  // Whether the problem is one of the user's COTERIE_* variables.
  bool has_bad_option = false;
  // The option `timeout`, or its default if there is no plugin to read it.
  Milliseconds timeout = std::chrono::minutes(10);
};

// The plugin is the one that COTERIE_PLUGIN names, or else the one that came
// with the drop-in.
PluginStatus ProbePlugin();

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_PLUGIN_H_
