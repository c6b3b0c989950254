// This process's connection to the launcher that started it, through PMIx.
#ifndef COTERIE_RUNTIME_LAUNCHER_PMIX_CLIENT_H_
#define COTERIE_RUNTIME_LAUNCHER_PMIX_CLIENT_H_

#include <memory>
#include <string>

#include "absl/status/statusor.h"
#include "absl/strings/string_view.h"
#include "runtime/launcher/pmix_api.h"

namespace coterie {

// Where a process stands among those that its launcher started.
struct JobPlace {
  int rank = 0;
  int num_ranks = 1;
  int rank_on_machine = 0;
  int num_ranks_on_machine = 1;
};

// Its calls wait without a deadline. One thread at a time may use it.
class PmixClient {
 public:
  // Loads `library_path`, or libpmix.so.2 if that is empty.
  static absl::StatusOr<std::unique_ptr<PmixClient>> Connect(
      const std::string& library_path);
  // A launcher ends the job if a process exits without this.
  void Disconnect() const { pmix_.PMIx_Finalize(nullptr, 0); }

  const JobPlace& place() const { return place_; }

  // The folder that the launcher has made for this job on this machine, and
  // removes after it. Returns "" if the launcher names none.
  std::string FindJobFolder() const;

  // Gives `value` to the other processes, and waits for theirs. Each process of
  // the job calls it, once.
  absl::Status Exchange(std::string value) const;
  // What `rank` has passed to Exchange.
  absl::StatusOr<std::string> ValueOf(int rank) const;

 private:
  static constexpr char kExchangeKey[] = "coterie.exchange";

  PmixClient() = default;

  absl::Status Load(const std::string& library_path);
  absl::Status Check(pmix::Status status, absl::string_view action) const;
  absl::StatusOr<pmix::Value> Get(uint32_t rank, const char* key,
                                  pmix::Value::Type type) const;
  absl::Status FindPlace();

  using Status = pmix::Status;
  using Process = pmix::Process;
  using Value = pmix::Value;
  using Info = pmix::Info;

  pmix::Functions pmix_ = {};
  Process self_ = {};
  JobPlace place_;
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_LAUNCHER_PMIX_CLIENT_H_
