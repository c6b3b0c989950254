// Collects the versions, the settings and the topology.
#include "clients/cli/check/machine.h"

#include <sys/utsname.h>
#include <unistd.h>

#include <string>
#include <string_view>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "clients/cli/support/facts.h"

namespace coterie::cli::check {
namespace {

// The variables that Coterie and NCCL read, and those that choose the GPUs.
Json ListVariables() {
  Json variables = Json::object();
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string_view text = *entry;
    const size_t equals = text.find('=');
    if (text.starts_with("COTERIE_") || text.starts_with("NCCL_") ||
        text.starts_with("CUDA_VISIBLE_DEVICES=")) {
      variables.emplace(std::string(text.substr(0, equals)),
                        text.substr(equals + 1));
    }
  }
  return variables;
}

}  // namespace

Result DescribeVersions(const LaunchContext& launch) {
  const Facts facts = GatherFacts(launch.client);
  utsname system = {};
  uname(&system);
  const std::string kernel =
      absl::StrCat(system.sysname, " ", system.release, " ", system.machine);
  Result result = {
      .detail = absl::StrCat("Coterie ", facts.plugin_version, " on ", kernel),
      .lines = FactsAsText(facts),
      .fields = FactsAsJson(facts)};
  std::erase(result.lines, "");
  result.fields["kernel"] = kernel;
  result.fields["options"] = launch.options;
  result.fields["variables"] = ListVariables();
  return result;
}

Result DescribeTopology(const LaunchContext& launch,
                        const client::Clique& clique) {
  const auto described =
      client::Clique_GetTopologyDescription({.clique = clique.get()});
  const client::Blob blob(described.blob);
  const char* name = client::Clique_GetInfo({.clique = clique.get()}).topology;
  const char* how = launch.launch == Launch::kThreads ? "threads" : "processes";
  return {.detail = absl::StrCat(launch.num_ranks,
                                 launch.num_ranks == 1 ? " rank" : " ranks",
                                 " as ", how, ", on the topology ", name),
          .lines = absl::StrSplit(described.text, '\n', absl::SkipEmpty()),
          .fields = {{"ranks", launch.num_ranks},
                     {"launch", how},
                     {"topology", name},
                     {"description", described.text}}};
}

}  // namespace coterie::cli::check
