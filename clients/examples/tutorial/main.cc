// Runs one step of docs/tutorial.md, in a process for each rank.
#include <cstdio>
#include <cstdlib>
#include <string>
#include <string_view>
#include <vector>

#include "clients/examples/tutorial/steps.h"
#include "clients/examples/workers.h"

namespace coterie::example {
namespace {

struct Step {
  const char* name;
  const char* backend;
  void (*run)(const client::Client& client, int rank);
};

constexpr Step kSteps[] = {
    {"streams", "host", UseStreams},
#ifdef COTERIE_WITH_CUDA
    {"graphs", "peer", UseGraphs},
#endif
    {"symmetric_memory", "host", UseSymmetricMemory},
    {"program", "host", UseProgram},
};

bool Run(const Step& step) {
  const auto run_rank = [&](int rank, const std::string& folder) {
    step.run(client::MakeClient({{"backend", step.backend},
                                 {"store_directory", folder},
                                 {"timeout", "30s"}}),
             rank);
  };
  return RunWorkers(kNumRanks, run_rank) == std::vector<int>(kNumRanks, 0);
}

int Main(std::string_view name) {
  for (const Step& step : kSteps) {
    if (name == step.name) return Run(step) ? EXIT_SUCCESS : EXIT_FAILURE;
  }
  std::fprintf(stderr, "name one of the steps that this build has:");
  for (const Step& step : kSteps) std::fprintf(stderr, " %s", step.name);
  std::fprintf(stderr, "\n");
  return EXIT_FAILURE;
}

}  // namespace
}  // namespace coterie::example

int main(int argc, char** argv) {
  return coterie::example::Main(argc == 2 ? argv[1] : "");
}
