// Reads the flight records that ranks leave. docs/failures.md gives the format.
#ifndef COTERIE_CLIENTS_CLI_DIAGNOSE_FLIGHT_RECORDS_H_
#define COTERIE_CLIENTS_CLI_DIAGNOSE_FLIGHT_RECORDS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

namespace coterie::cli {

inline constexpr size_t kCallsInRecord = 256;

// Calls by their number, from 1, as text that is equal if the calls agree.
using Calls = std::map<uint64_t, std::string>;

struct RankRecord {
  bool is_dead = false;
  bool has_left = false;
  // Whether it may have made calls before those that are here.
  bool has_lost_calls = false;
  uint64_t num_collectives = 0;
  Calls collectives;
  Calls meetings;
  std::map<int, Calls> sends;     // By peer.
  std::map<int, Calls> receives;  // By peer.
  std::string last_call;          // Empty if it made none.
  uint64_t last_call_time_ms = 0;
};

struct Failure {
  std::string code;
  std::string message;
  std::set<int> ranks_at_fault;
  // Whether the plugin has followed the ranks' waits to find the blame, which
  // release 1.0 did not. Only then are there the two fields below.
  bool has_traced_blame = false;
  std::set<int64_t> devices_at_fault;
  bool is_deadlock = false;
};

struct CliqueRecord {
  std::string id;
  int num_ranks = 0;
  std::optional<Failure> failure;
  std::map<int, RankRecord> ranks;  // Only those with a record.
};

struct FlightRecords {
  std::vector<CliqueRecord> cliques;    // The first to fall silent comes first.
  std::vector<std::string> complaints;  // One for each file that was not used.
};

// Merges the files in `folder`. No text in the result has control characters.
// Throws UsageError if the folder cannot be listed.
FlightRecords ReadFlightRecords(const std::string& folder);

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_DIAGNOSE_FLIGHT_RECORDS_H_
