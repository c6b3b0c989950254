// Defines the opaque handles of coterie.h. Each handle shares ownership of the
// runtime objects that it needs, so handles may be destroyed in any order.
#ifndef COTERIE_PLUGIN_HANDLES_H_
#define COTERIE_PLUGIN_HANDLES_H_

#include <cstdint>
#include <memory>
#include <mutex>
#include <set>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "coterie/coterie.h"
#include "runtime/base/posix.h"
#include "runtime/client/client.h"
#include "runtime/program/exec/executor.h"
#include "runtime/program/exec/kernel_metadata.h"
#include "runtime/program/exec/multimem_registry.h"
#include "runtime/program/ir/program_builder.h"

namespace coterie::plugin {

// Records which process made a handle. A forked child must not use an inherited
// handle: the child lacks the threads behind it, and would disturb the memory
// that it shares with its parent.
struct Origin {
  uint32_t fork_generation = ForkGeneration();

  bool IsInherited() const { return fork_generation != ForkGeneration(); }
};

// The result points into `capabilities`.
std::vector<Coterie_Capability> ToC(
    const std::vector<Capability>& capabilities);

}  // namespace coterie::plugin

struct Coterie_Error {
  Coterie_Code code;
  std::string message;
  std::vector<int32_t> ranks_at_fault;
  std::vector<int64_t> devices_at_fault;
};

struct Coterie_Blob {
  coterie::Resource contents;
  coterie::plugin::Origin origin;
};

struct Coterie_Event {
  std::shared_ptr<const coterie::WaitContext> waiting;
  std::shared_ptr<coterie::Event> event;
  coterie::plugin::Origin origin;
};

struct Coterie_Client {
  coterie::Client client;
  coterie::plugin::Origin origin;
  // The results of Client_GetCapabilities, which its first call computes.
  std::once_flag capabilities_once;
  std::vector<coterie::Capability> capabilities;
  std::vector<Coterie_Capability> capabilities_view;
};

struct Coterie_Stream {
  std::shared_ptr<coterie::Stream> stream;
  std::shared_ptr<const coterie::WaitContext> waiting;
  coterie::plugin::Origin origin;
};

struct Coterie_Clique {
  std::shared_ptr<coterie::Clique> clique;
  coterie::plugin::Origin origin;

  // Storage for the pointers that Clique_GetInfo returns. Every debug string is
  // kept, which is cheap because a clique has only a few distinct states.
  std::mutex mutex;
  Coterie_CliqueKey key_view = {};
  std::vector<Coterie_Capability> paths_view;
  std::set<std::string> debug_strings;
};

struct Coterie_CliqueLock {
  std::shared_ptr<const coterie::LockedCliques> cliques;
  coterie::plugin::Origin origin;
};

struct Coterie_Communicator {
  std::shared_ptr<coterie::LocalRank> rank;  // Keeps its clique alive.
  std::shared_ptr<const coterie::WaitContext> waiting;
  coterie::plugin::Origin origin;
};

struct Coterie_Allocation {
  std::shared_ptr<const coterie::Allocation> allocation;
  coterie::plugin::Origin origin;
};

// In the handles below, `rank` keeps its clique alive. It is declared first, so
// that the clique is destroyed after the other fields.

struct Coterie_SymmetricMemory {
  std::shared_ptr<coterie::LocalRank> rank;
  std::shared_ptr<const coterie::SymmetricMemory> memory;
  std::vector<void*> peers_view;
  std::string debug_string;
  coterie::plugin::Origin origin;
};

struct Coterie_Signals {
  std::shared_ptr<coterie::LocalRank> rank;
  coterie::Signals signals;
  coterie::plugin::Origin origin;
};

struct Coterie_DeviceCommunicator {
  std::shared_ptr<coterie::LocalRank> rank;
  std::shared_ptr<const coterie::DeviceCommunicator> communicator;
  std::string debug_string;
  coterie::plugin::Origin origin;
};

struct Coterie_Multimem {
  std::shared_ptr<coterie::LocalRank> rank;
  std::shared_ptr<const coterie::SymmetricMemory> memory;
  std::string debug_string;
  coterie::plugin::Origin origin;
};

struct Coterie_MultimemRegistry {
  coterie::MultimemRegistry registry;
  coterie::plugin::Origin origin;
};

struct Coterie_KernelMetadata {
  std::shared_ptr<coterie::LocalRank> rank;
  coterie::KernelMetadata metadata;
  coterie::plugin::Origin origin;
};

struct Coterie_ProgramBuilder {
  coterie::ProgramBuilder builder;
  coterie::plugin::Origin origin;
};

struct Coterie_Program {
  std::shared_ptr<const coterie::Program> program;
  coterie::plugin::Origin origin;
};

struct Coterie_Executor {
  std::unique_ptr<coterie::Executor> executor;
  std::shared_ptr<const coterie::WaitContext> waiting;
  coterie::plugin::Origin origin;
};

#endif  // COTERIE_PLUGIN_HANDLES_H_
