// Joins the job on a background thread, and leaves it at exit.
#include "runtime/launcher/launched_job.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <cstdlib>
#include <functional>
#include <future>
#include <mutex>
#include <string>
#include <utility>

#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/exit_hook.h"
#include "runtime/base/per_process.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/network_devices.h"
#include "runtime/bootstrap/time_limited_store.h"
#include "runtime/launcher/store_server.h"
#include "runtime/launcher/tcp_store.h"

namespace coterie {
namespace {

// A step that runs once in the process. It runs on a background thread, since
// PMIx has no deadlines, and its own threads inherit their creator's signal
// mask. A caller that has given up may wait for it again.
class OneTimeStep {
 public:
  absl::Status Await(std::function<absl::Status()> step, Duration timeout,
                     const CancellationToken& token, absl::string_view advice) {
    COTERIE_ASSIGN_OR_RETURN(const auto outcome, Start(std::move(step)));
    for (const Deadline deadline(timeout);
         outcome.wait_for(std::chrono::milliseconds(20)) !=
         std::future_status::ready;) {
      COTERIE_RETURN_IF_ERROR(token.status());
      if (deadline.HasPassed()) {
        return absl::DeadlineExceededError(
            absl::StrCat("this rank waited ", ToString(timeout), advice));
      }
    }
    return outcome.get();
  }

 private:
  absl::StatusOr<std::shared_future<absl::Status>> Start(
      std::function<absl::Status()> step) {
    const std::scoped_lock lock(mutex_);
    if (outcome_.valid()) return outcome_;
    const auto task =
        std::make_shared<std::packaged_task<absl::Status()>>(std::move(step));
    std::future<absl::Status> outcome = task->get_future();
    COTERIE_RETURN_IF_ERROR(StartThread("coterie-pmix", [task] { (*task)(); }));
    return outcome_ = outcome.share();
  }

  std::mutex mutex_;
  std::shared_future<absl::Status> outcome_;
};

struct LaunchedJob {
  OneTimeStep connecting;
  std::unique_ptr<PmixClient> launcher;
  OneTimeStep meeting;
  std::shared_ptr<Store> store;
  // Held while a thread uses `launcher`, and for the fields below.
  std::mutex mutex;
  std::shared_ptr<const StoreServer> server;
  Duration timeout = {};
};

// The process that has connected to the launcher. A forked child inherits it.
std::atomic<pid_t> launched_process = 0;

int CountInVariable(const char* name) {
  const char* value = std::getenv(name);
  int count = 0;
  return value != nullptr && absl::SimpleAtoi(value, &count) ? count : 0;
}

// A job of one rank would give wrong sums in silence, where a launcher without
// PMIx has started more.
absl::Status RefuseOtherLauncher(const char* size_variable,
                                 absl::string_view advice) {
  const int size = CountInVariable(size_variable);
  if (size < 2) return absl::OkStatus();
  return absl::FailedPreconditionError(
      absl::StrCat(size_variable, " says that this process is one of ", size,
                   ", but its launcher offers no PMIx; ", advice));
}

void LeaveJob(int exit_status, void* /*unused*/) {
  if (launched_process != getpid()) return;
  LaunchedJob& job = PerProcess<LaunchedJob>();
  // A process that fails, or that exits while the others wait to meet it,
  // leaves it to the launcher to end the job.
  const std::unique_lock lock(job.mutex, std::try_to_lock);
  if (exit_status != 0 || !lock.owns_lock()) return;
  const Deadline deadline(job.timeout);
  for (const Backoff backoff; job.server != nullptr &&
                              job.server->num_connected() > 1 &&
                              !deadline.HasPassed();)
    backoff.Pause();
  job.launcher->Disconnect();
}

absl::Status ConnectToLauncher(const std::string& library_path) {
  LaunchedJob& job = PerProcess<LaunchedJob>();
  COTERIE_ASSIGN_OR_RETURN(job.launcher, PmixClient::Connect(library_path));
  launched_process = getpid();
  on_exit(LeaveJob, nullptr);
  // Cliques must have said that they have left before rank 0 waits.
  PutExitHooksFirst();
  return absl::OkStatus();
}

absl::StatusOr<messages::StoreAddress> ServeStore(
    LaunchedJob& job, const std::string& interface) {
  const JobPlace& place = job.launcher->place();
  COTERIE_ASSIGN_OR_RETURN(
      const std::string host,
      ChooseAddress(interface, place.num_ranks_on_machine == place.num_ranks));
  COTERIE_ASSIGN_OR_RETURN(job.server,
                           StoreServer::Start(host, place.num_ranks));
  return job.server->address();
}

absl::StatusOr<messages::StoreAddress> ShareStoreAddress(
    LaunchedJob& job, const std::string& interface, Duration timeout) {
  const std::scoped_lock lock(job.mutex);
  job.timeout = timeout;
  messages::StoreOffer own;
  if (job.launcher->place().rank == 0) {
    const auto served = ServeStore(job, interface);
    *own.mutable_status() = ToMessage(served.status());
    if (served.ok()) *own.mutable_address() = *served;
  }
  COTERIE_ASSIGN_OR_RETURN(
      const std::string bytes,
      job.launcher->Broadcast(own.SerializePartialAsString()));
  COTERIE_ASSIGN_OR_RETURN(const auto offer,
                           ParseMessage<messages::StoreOffer>(bytes));
  COTERIE_RETURN_IF_ERROR(Annotate(FromMessage(offer.status(), 1),
                                   "rank 0 cannot serve the job's store"));
  return offer.address();
}

absl::Status MeetOtherRanks(const std::string& interface, Duration timeout) {
  LaunchedJob& job = PerProcess<LaunchedJob>();
  COTERIE_ASSIGN_OR_RETURN(const messages::StoreAddress address,
                           ShareStoreAddress(job, interface, timeout));
  COTERIE_ASSIGN_OR_RETURN(job.store, ConnectToTcpStore(address));
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<JobPlace> FindPlaceInJob(const Options& options,
                                        const CancellationToken& token) {
  constexpr char kUseStore[] = "give each process its rank, and a store";
  // The workers of torchrun inherit the variables of a launcher around it.
  if (std::getenv("TORCHELASTIC_RUN_ID") != nullptr)
    COTERIE_RETURN_IF_ERROR(RefuseOtherLauncher("WORLD_SIZE", kUseStore));
  if (std::getenv("PMIX_RANK") == nullptr) {
    COTERIE_RETURN_IF_ERROR(RefuseOtherLauncher(
        "SLURM_STEP_NUM_TASKS", "start it with srun --mpi=pmix"));
    for (const char* name : {"PMI_SIZE", "OMPI_COMM_WORLD_SIZE", "WORLD_SIZE"})
      COTERIE_RETURN_IF_ERROR(RefuseOtherLauncher(name, kUseStore));
    return JobPlace();
  }
  if (launched_process != 0 && launched_process != getpid()) {
    return absl::FailedPreconditionError(
        "this process was forked from a rank of the job, and is no rank "
        "itself");
  }
  LaunchedJob& job = PerProcess<LaunchedJob>();
  COTERIE_RETURN_IF_ERROR(job.connecting.Await(
      std::bind_front(ConnectToLauncher, options.pmix_library), options.timeout,
      token, " for the launcher to answer through PMIx"));
  return job.launcher->place();
}

absl::StatusOr<std::shared_ptr<Store>> OpenJobStore(
    const Options& options, const CancellationToken& token) {
  LaunchedJob& job = PerProcess<LaunchedJob>();
  COTERIE_RETURN_IF_ERROR(job.meeting.Await(
      std::bind_front(MeetOtherRanks, options.network_interface,
                      options.timeout),
      options.timeout, token,
      " to meet the job's other ranks; each must ask for the job's clique, "
      "with no store of its own, and be able to reach rank 0"));
  return WithTimeLimits(job.store, LateCalls::kLeaveRunning);
}

}  // namespace coterie
