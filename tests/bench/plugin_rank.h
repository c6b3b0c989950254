// One rank of a clique, in a build of the plugin that is named by its path.
#ifndef COTERIE_TESTS_BENCH_PLUGIN_RANK_H_
#define COTERIE_TESTS_BENCH_PLUGIN_RANK_H_

#include <cstddef>
#include <string>

#include "clients/cli/bench/workload.h"
#include "clients/cli/support/plugin_options.h"
#include "clients/common/device.h"
#include "coterie/coterie.h"

namespace coterie::bench {

// An empty path means the usual plugin. Throws if it cannot be loaded.
const Coterie_Api* LoadPlugin(const std::string& path);

// A process's share of a clique. Its handles last as long as the process.
struct PluginClique {
  // Creates a client and the clique. With a `local_rank` the call is collective
  // and `options` must name a store; otherwise all ranks are local.
  PluginClique(const Coterie_Api* plugin, const cli::PluginOptions& options,
               int num_ranks, const int32_t* local_rank = nullptr);

  const Coterie_Api* api;
  Coterie_Client* client = nullptr;
  Coterie_Clique* clique = nullptr;
};

// For one thread. Failures throw client::Error.
class PluginRank {
 public:
  PluginRank(const PluginClique& clique, int rank);

  // Memory that lasts as long as the process, and that Register accepts.
  client::Device::Memory Allocate(size_t size) const;
  // Collective. Makes the range symmetric memory.
  void Register(std::byte* data, size_t size) const;

  // Enqueues the workload's call, which must be a sum by all-reduce.
  void AllReduce(const cli::Workload& workload, Coterie_Launch launch) const;
  void CheckHealth() const;
  std::string LastAlgorithm() const;

 private:
  const Coterie_Api* api_;
  Coterie_Client* client_;
  Coterie_Clique* clique_;
  Coterie_Communicator* communicator_;
};

}  // namespace coterie::bench

#endif  // COTERIE_TESTS_BENCH_PLUGIN_RANK_H_
