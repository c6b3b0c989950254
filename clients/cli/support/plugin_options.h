// Flags that the plugin interprets. Their values reach it as text.
#ifndef COTERIE_CLIENTS_CLI_SUPPORT_PLUGIN_OPTIONS_H_
#define COTERIE_CLIENTS_CLI_SUPPORT_PLUGIN_OPTIONS_H_

#include <map>
#include <string>

#include "clients/cli/support/command_line.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {

using PluginOptions = std::map<std::string, std::string>;

// The flag --option NAME=VALUE. `options` must outlive the flag.
Flag AnyOptionFlag(PluginOptions& options);

// The flag --NAME VALUE, which is short for --option NAME=VALUE.
Flag OptionFlag(const std::string& name, std::string placeholder,
                std::string help, PluginOptions& options);

// The option as the plugin will see it: from `options`, or else from its
// variable, and without stray spaces. Empty if neither sets it.
std::string FindOption(const PluginOptions& options, const std::string& name);

inline client::Client MakeClient(const PluginOptions& options) {
  return client::MakeClient({options.begin(), options.end()});
}

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_SUPPORT_PLUGIN_OPTIONS_H_
