// What the program's ncclComm_t points to.
#ifndef COTERIE_CLIENTS_NCCL_COMM_H_
#define COTERIE_CLIENTS_NCCL_COMM_H_

#include <nccl.h>

#include <atomic>
#include <condition_variable>
#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "clients/nccl/config.h"
#include "clients/nccl/errors.h"
#include "clients/nccl/formed_comm.h"
#include "clients/nccl/gpu.h"
#include "clients/nccl/windows.h"

namespace coterie::drop_in {

// One rank's communicator, with NCCL's states: not yet formed, ready, in
// progress, revoked and failed. Thread-safe.
//
// A *job* is a call that waits for other ranks on the host, such as the
// creation. A non-blocking communicator runs its jobs in the background.
class Comm {
 public:
  Comm(const Gpu& gpu, std::shared_ptr<const Config> config)
      : gpu_(gpu), config_(std::move(config)) {}

  // The program owns a handle, and the handle has a share in its Comm.
  static ncclComm_t MakeHandle(std::shared_ptr<Comm> comm);
  static void DeleteHandle(ncclComm_t handle);
  // Returns null for a handle of the real NCCL. Refuses a null handle.
  static const std::shared_ptr<Comm>& Find(ncclComm_t handle);

  const Gpu& gpu() const { return gpu_; }
  const std::shared_ptr<const Config>& config() const { return config_; }

  // The job that forms the communicator.
  void Form(const JoinRequest& request, const Check& check);
  // Throws unless the communicator is formed, and takes a call now.
  const FormedComm& CheckReady() const;
  // For a job, whose call has passed CheckReady.
  const FormedComm& formed() const { return formed_; }
  // Returns the real NCCL's handle. Throws if there is none, naming `function`.
  ncclComm_t RealHandle(const char* function) const;
  // Returns null if all calls go to the real NCCL. Throws as CheckReady does,
  // and if the communicator has been revoked.
  ServedComm* FindServer() const;

  // Names a child. It gives a new name each time, and the same names on all
  // ranks that make the same calls with `kind`.
  std::string NameChild(const std::string& kind);

  Windows& windows() { return windows_; }

  void BeginJob();
  // Later calls get `failure`.
  void EndJob(const std::optional<Error>& failure);
  // Throws once the program has aborted the communicator.
  void CheckNotAborted() const;

  // What ncclCommGetAsyncError gives. Coterie's errors are thrown.
  ncclResult_t GetState() const;

  // Ends the work of a communicator that Coterie serves. It can then still be
  // split, shrunk and destroyed.
  void Revoke();
  bool is_revoked() const { return is_revoked_; }
  // Returns false if it has been called before.
  bool NoteFinalized() { return !is_finalized_.exchange(true); }

  // Both free everything, even if they throw. Destroy first waits for the work.
  void Destroy();
  void Abort();

 private:
  void AwaitJobs();
  void Free(bool aborts);
  void ThrowIfJobHasFailed() const;

  const Gpu gpu_;
  const std::shared_ptr<const Config> config_;
  FormedComm formed_;  // Set before `is_formed_`.
  Windows windows_;
  std::atomic<bool> is_formed_ = false;
  std::atomic<bool> is_revoked_ = false;
  std::atomic<bool> is_finalized_ = false;
  std::atomic<bool> is_aborted_ = false;

  // The atomics below change only with `mutex_` held.
  mutable std::mutex mutex_;
  std::condition_variable job_ended_;
  std::atomic<int> num_jobs_ = 0;
  std::atomic<bool> has_failure_ = false;
  std::optional<Error> failure_;
  std::map<std::string, int> num_children_;
};

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_COMM_H_
