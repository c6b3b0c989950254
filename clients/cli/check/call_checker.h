// Makes calls, and compares their outputs with the exact results.
#ifndef COTERIE_CLIENTS_CLI_CHECK_CALL_CHECKER_H_
#define COTERIE_CLIENTS_CLI_CHECK_CALL_CHECKER_H_

#include <cstdint>
#include <set>
#include <string>
#include <vector>

#include "clients/cli/check/local_ranks.h"
#include "clients/cli/check/result.h"

namespace coterie::cli::check {

inline constexpr const char* kOutOfTime =
    "the run is out of time; raise --time-limit, or select fewer --checks";

// Such as "all_reduce of 4096 bytes of f32, in place".
std::string DescribeCall(const Case& spec);

// Waits for the workload's stream, and says what is wrong with its output.
// Returns "" if the output is right.
std::string FindWrongOutput(const Rank& rank, const Workload& workload);

// Two cases for each size: whole vectors of f32, and a narrow type whose odd
// count leaves blocks misaligned.
std::vector<Case> MakeCases(const Operation& operation, int num_ranks,
                            const std::set<uint64_t>& sizes);

// Runs the calls of one check, and sums them up. It makes no further call once
// a result was wrong or the run is out of time.
class CallChecker {
 public:
  enum class Replay : uint8_t { kNo, kInGraphs };

  // With an `algorithm`, which the ranks' client must force, it leaves out the
  // cases that the algorithm cannot run. It is a failure if another algorithm
  // runs any of the remaining cases.
  explicit CallChecker(LocalRanks& ranks, std::string algorithm = "");

  // Collective. Makes two calls of each case back to back, with different
  // inputs. The second call is in place, if the operation can be. With
  // kInGraphs it then captures the two calls, and replays them twice.
  void Check(std::vector<Case> cases, BufferKind buffers,
             Replay replay = Replay::kNo);

  // Collective. Checks each route of each operation that the run's sizes reach.
  void CheckEveryRoute(BufferKind buffers, Replay replay = Replay::kNo);

  size_t num_calls() const { return num_calls_; }
  Result Conclude() const;

 private:
  // These three return the first problem, or "".
  std::string CallEagerly(Rank& rank, const Case& spec, BufferKind buffers);
  std::string CheckEagerly(const std::vector<Case>& cases, BufferKind buffers);
  std::string CheckInGraphs(const std::vector<Case>& cases, BufferKind buffers);

  LocalRanks& ranks_;
  const std::string algorithm_;
  std::string problem_;
  bool was_cut_short_ = false;
  size_t num_calls_ = 0;
  std::set<std::string> algorithms_run_;
};

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_CALL_CHECKER_H_
