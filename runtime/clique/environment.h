// The state that all the cliques of one client share.
#ifndef COTERIE_RUNTIME_CLIQUE_ENVIRONMENT_H_
#define COTERIE_RUNTIME_CLIQUE_ENVIRONMENT_H_

#include <memory>

#include "runtime/backend/backend.h"
#include "runtime/backend/completion_queue.h"
#include "runtime/base/cancellation_token.h"
#include "runtime/base/logger.h"
#include "runtime/base/wait_callback.h"
#include "runtime/bootstrap/job_identity.h"
#include "runtime/bootstrap/store.h"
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
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_CLIQUE_ENVIRONMENT_H_
