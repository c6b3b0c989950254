// Prints the versions and capabilities, even if the chosen backend cannot
// start.
#include "clients/cli/info.h"

#include <memory>
#include <string>

#include "absl/strings/str_format.h"
#include "clients/cli/support/facts.h"
#include "clients/cli/support/output.h"
#include "clients/cli/support/plugin_options.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {
namespace {

struct InfoConfig {
  PluginOptions options;
  bool json = false;
};

// Falls back to `host`, which always starts. People most need the list of
// capabilities when their chosen backend cannot start.
client::Client MakeClientOrHostClient(PluginOptions options) {
  try {
    return MakeClient(options);
  } catch (const client::Error& error) {
    if (error.code() == COTERIE_CODE_INVALID_ARGUMENT) throw;
    options["backend"] = "host";
    client::Client host = MakeClient(options);
    absl::FPrintF(stderr, "coterie: %s\n", error.what());
    return host;
  }
}

}  // namespace

Command InfoCommand() {
  const auto config = std::make_shared<InfoConfig>();
  return {.name = "info",
          .description = "Show versions, backends, devices and libraries",
          .flags = {AnyOptionFlag(config->options),
                    Switch("--json", "Print one JSON object", config->json)},
          .run = [config] {
            const client::Client client =
                MakeClientOrHostClient(config->options);
            const Facts facts = GatherFacts(client);
            if (config->json) {
              PrintJsonLine(FactsAsJson(facts));
            } else {
              for (const std::string& line : FactsAsText(facts))
                PrintLine(line);
            }
            return kExitSuccess;
          }};
}

}  // namespace coterie::cli
