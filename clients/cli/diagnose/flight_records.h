// Reads the flight records that ranks write. docs/failures.md gives the format.
#ifndef COTERIE_CLIENTS_CLI_DIAGNOSE_FLIGHT_RECORDS_H_
#define COTERIE_CLIENTS_CLI_DIAGNOSE_FLIGHT_RECORDS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace coterie::cli {

// A record holds this many of a rank's latest calls.
inline constexpr size_t kCallsInRecord = 256;

// Descriptions of calls, by sequence number from 1. Two ranks' calls agree
// exactly when their descriptions are equal.
using Calls = std::map<uint64_t, std::string>;

struct RankRecord {
  bool is_dead = false;
  bool has_left = false;
  // Whether the rank may have made earlier calls than the record holds.
  bool has_lost_calls = false;
  uint64_t num_collectives = 0;
  uint64_t num_one_sided_calls = 0;  // Zero if the record holds none.
  Calls collectives;
  // Calls that all ranks make on the host, such as registering memory. The
  // format calls their kind "meeting".
  Calls bootstrap_calls;
  std::map<int, Calls> sends;     // By peer.
  std::map<int, Calls> receives;  // By peer.
  std::string last_call;          // Empty if the rank made no call.
  uint64_t last_call_time_ms = 0;
};

struct Failure {
  std::string code;
  std::string message;
  std::set<int> ranks_at_fault;
  // Whether the plugin found the ranks at fault by following who waited for
  // whom. Release 1.0 did not, and its records lack the two fields below.
  bool has_traced_blame = false;
  std::set<int64_t> devices_at_fault;
  bool is_deadlock = false;
};

struct CliqueRecord {
  std::string id;
  int num_ranks = 0;
  std::optional<Failure> failure;
  std::map<int, RankRecord> ranks;  // Only the ranks that have a record.
};

struct FlightRecords {
  std::vector<CliqueRecord> cliques;  // Ordered by the time of their last call.
  std::vector<std::string> warnings;  // Why each unusable file was skipped.
};

// Merges the files in `folder`. No text in the result has control characters.
// Throws UsageError if the folder cannot be listed.
FlightRecords ReadFlightRecords(const std::string& folder);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_DIAGNOSE_FLIGHT_RECORDS_H_
