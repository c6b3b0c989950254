// The state that all the cliques of one client share.
#ifndef COTERIE_RUNTIME_CLIQUE_ENVIRONMENT_H_
#define COTERIE_RUNTIME_CLIQUE_ENVIRONMENT_H_

#include <memory>
#include <mutex>

#include "runtime/backend/backend.h"
#include "runtime/backend/completion_queue.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/base/logger.h"
#include "runtime/base/wait_callback.h"
#include "runtime/bootstrap/job_identity.h"
#include "runtime/bootstrap/store.h"
#include "runtime/clique/clique_key.h"
#include "runtime/clique/failure_callback.h"
#include "runtime/clique/task_states.h"
#include "runtime/options/options.h"

namespace coterie {

class Monitor;  // runtime/clique/monitor.h

// How a client waits for its events. An event keeps this much of its client
// alive, and not the store or the backend.
struct WaitContext {
  WaitCallback on_wait;
  CompletionQueue completions;
};

// Each clique keeps the environment alive, so a clique may outlive its client.
struct CliqueEnvironment {
  // The store through which the ranks of `key` meet.
  std::shared_ptr<Store> StoreFor(const CliqueKey& key) const {
    const std::scoped_lock lock(job_store_mutex);
    const bool is_local = std::ssize(key.local_ranks()) == key.num_ranks();
    return job_store == nullptr || is_local ? store : job_store;
  }

  Options options;
  Logger logger;
  std::shared_ptr<Store> store;
  bool has_private_store;  // True if no other client can reach the store.
  std::unique_ptr<Backend> backend;
  std::shared_ptr<Monitor> monitor;
  CancellationToken token;  // Cancelling it fails all the client's cliques.
  TaskStates task_states;
  FailureCallback on_failure;  // May be empty.
  JobIdentity job;
  std::shared_ptr<const WaitContext> waiting;
  // Stands in for a private store once the client has joined a launched job.
  std::shared_ptr<Store> job_store;
  mutable std::mutex job_store_mutex;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_ENVIRONMENT_H_
