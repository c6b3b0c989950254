// Times the default routes beside NCCL's own calls.
#ifndef COTERIE_CLIENTS_CLI_CHECK_SPEED_H_
#define COTERIE_CLIENTS_CLI_CHECK_SPEED_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "clients/cli/check/local_ranks.h"
#include "clients/cli/check/nccl_baseline.h"
#include "clients/cli/check/result.h"

namespace coterie::cli::check {

// Whether Coterie is slower than noise explains, given the microseconds that a
// call took in each batch. Even its best batch must be 10% and a microsecond
// behind NCCL's median batch.
bool IsSlower(const std::vector<double>& coterie,
              const std::vector<double>& nccl);

// A size at which Coterie is slower than NCCL.
struct SlowSize {
  Operation operation;
  uint64_t bytes;
  std::string algorithm;
};

class SpeedChecker {
 public:
  // Collective. `ranks` must outlive the checker.
  explicit SpeedChecker(LocalRanks& ranks);

  // Says how the times are taken, and what each side includes.
  Result DescribeMethod() const;

  // Collective. Times the operation at each power of two.
  Result Check(const Operation& operation);

  // Collective. Call it once, after the last Check.
  void Finish();

  const std::vector<SlowSize>& slow_sizes() const { return slow_sizes_; }

 private:
  // One way to make a call: through Coterie, or straight to NCCL.
  struct Side {
    BufferKind buffers;
    bool is_baseline = false;
    std::vector<double> times_us;  // Of one call, in each batch.
  };

  void Enqueue(const Rank& rank, const Side& side,
               const Workload& workload) const;
  // These two are collective. Measure fills in each side's times, or returns
  // what was wrong with a result.
  int ChooseBatchSize(const Case& spec, const std::vector<Side>& sides);
  std::string Measure(const Case& spec, std::vector<Side>& sides);
  void AddRow(const Case& spec, const std::vector<Side>& sides, Result& result);

  LocalRanks& ranks_;
  std::optional<NcclBaseline> baseline_;
  std::vector<SlowSize> slow_sizes_;
};

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_SPEED_H_
