// The versions of the command and the plugin, and what the machine offers.
#ifndef COTERIE_CLIENTS_CLI_SUPPORT_FACTS_H_
#define COTERIE_CLIENTS_CLI_SUPPORT_FACTS_H_

#include <span>
#include <string>
#include <vector>

#include "clients/cli/support/json_line.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {

struct Facts {
  std::string plugin_version;
  std::string plugin_path;
  std::string abi_version;
  std::string backend;
  std::span<const Coterie_Capability> capabilities;
};

// The facts must not outlive the client.
Facts GatherFacts(const client::Client& client);

std::vector<std::string> FactsAsText(const Facts& facts);
Json FactsAsJson(const Facts& facts);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_SUPPORT_FACTS_H_
