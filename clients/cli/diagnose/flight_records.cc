// Parses each flight record, and merges the records of each clique.
#include "clients/cli/diagnose/flight_records.h"

#include <algorithm>
#include <filesystem>
#include <limits>
#include <system_error>
#include <tuple>
#include <utility>

#include "absl/strings/ascii.h"
#include "absl/strings/str_cat.h"
#include "clients/cli/diagnose/json_file.h"
#include "clients/cli/support/values.h"

namespace coterie::cli {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;

constexpr uint64_t kFormatVersion = 1;

// Replaces control characters, so that a file cannot break a line of the output
// or send commands to the terminal.
std::string Printable(std::string text) {
  std::ranges::replace_if(text, absl::ascii_iscntrl, ' ');
  return text;
}

[[noreturn]] void RefuseField(const char* name) {
  throw UnusableFile(absl::StrCat("its \"", name, "\" is missing or damaged"));
}

const json& Field(const json& object, const char* name, json::value_t type) {
  const auto found = object.find(name);
  if (found == object.end() || found->type() != type) RefuseField(name);
  return *found;
}

std::string Text(const json& object, const char* name) {
  return Printable(Field(object, name, json::value_t::string));
}

uint64_t Number(const json& object, const char* name, uint64_t min = 0,
                uint64_t max = std::numeric_limits<uint64_t>::max()) {
  const uint64_t number = Field(object, name, json::value_t::number_unsigned);
  if (number < min || number > max) RefuseField(name);
  return number;
}

int Rank(const json& object, const char* name, int num_ranks) {
  return static_cast<int>(Number(object, name, 0, num_ranks - 1));
}

// Describes a call's arguments as the plugin's errors do: "(f32, count 10,
// sum)".
std::string DescribeArguments(const json& call) {
  const std::string op = Text(call, "op");
  if (op == "barrier") return "";
  std::string text = "(" + Text(call, "dtype");
  if (op != "all_to_all_v")
    absl::StrAppend(&text, ", count ", Number(call, "count"));
  if (call.contains("hidden_size"))
    absl::StrAppend(&text, " in rows of ", Number(call, "hidden_size"));
  if (call.contains("reduction")) text += ", " + Text(call, "reduction");
  if (call.contains("root")) {
    absl::StrAppend(&text, ", root ", Number(call, "root"));
  }
  if (call.contains("counts_digest")) {
    absl::StrAppend(&text, ", counts with digest ",
                    Number(call, "counts_digest"));
  }
  for (const char* buffer : {"send", "recv"}) {
    if (!call.contains(buffer)) continue;
    absl::StrAppend(&text, ", ", buffer, " in symmetric memory ",
                    Number(call[buffer], "window"), " at offset ",
                    Number(call[buffer], "offset"));
  }
  return text + ")";
}

void AddCall(const json& call, int num_ranks, RankRecord& rank) {
  const std::string kind = Text(call, "kind");
  const std::string op = Text(call, "op");
  const uint64_t number = Number(call, "sequence", 1);
  const auto add = [&](Calls& calls, const std::string& text) {
    if (calls.empty() && number > 1) rank.has_lost_calls = true;
    return calls[number] = text;
  };
  if (kind == "collective") {
    rank.last_call =
        absl::StrCat("collective ", number, ", ",
                     add(rank.collectives, op + DescribeArguments(call)));
    // The recorder reads its counter and its ring of calls at different
    // moments, so the ring may be ahead.
    rank.num_collectives = std::max(rank.num_collectives, number);
  } else if (kind == "meeting") {
    rank.last_call =
        absl::StrCat("meeting ", number, ", ", add(rank.bootstrap_calls, op));
  } else if (kind == "transfer" && (op == "send" || op == "recv")) {
    const bool sends = op == "send";
    const int peer = Rank(call, "peer", num_ranks);
    rank.last_call =
        absl::StrCat(sends ? "send " : "receive ", number,
                     sends ? " to rank " : " from rank ", peer, " ",
                     add((sends ? rank.sends : rank.receives)[peer],
                         DescribeArguments(call)));
  } else {
    RefuseField(kind == "transfer" ? "op" : "kind");
  }
  rank.last_call_time_ms = Number(call, "unix_time_ms");
}

// Puts and signals match no call of another rank, so only their number and the
// latest of them matter.
void AddOneSidedCalls(const json& entry, int num_ranks, RankRecord& rank) {
  const json& calls = Field(entry, "one_sided_calls", json::value_t::array);
  if (calls.empty()) return;
  // They take room in the recorder's ring like any other call.
  if (calls.size() + entry["calls"].size() >= kCallsInRecord)
    rank.has_lost_calls = true;
  const json& last = calls.back();
  rank.num_one_sided_calls = Number(last, "sequence", 1);
  const bool is_latest =
      Field(entry, "is_last_call_one_sided", json::value_t::boolean);
  if (!is_latest) return;
  const std::string op = Text(last, "op");
  rank.last_call =
      absl::StrCat(op, op == "wait_signal" ? " from rank " : " to rank ",
                   Rank(last, "peer", num_ranks));
  if (last.contains("signal"))
    absl::StrAppend(&rank.last_call, " (signal ", Number(last, "signal"), ")");
  rank.last_call_time_ms = Number(last, "unix_time_ms");
}

RankRecord ParseRank(const json& entry, int num_ranks) {
  const std::string state = Text(entry, "state");
  const json& calls = Field(entry, "calls", json::value_t::array);
  RankRecord rank = {.is_dead = state == "dead",
                     .has_left = state == "left",
                     .has_lost_calls = calls.size() >= kCallsInRecord,
                     .num_collectives = Number(entry, "num_collectives")};
  for (const json& call : calls) AddCall(call, num_ranks, rank);
  if (entry.contains("one_sided_calls"))
    AddOneSidedCalls(entry, num_ranks, rank);
  return rank;
}

Failure ParseFailure(const json& entry, int num_ranks) {
  Failure failure = {Text(entry, "code"), Text(entry, "message")};
  for (const json& rank :
       Field(entry, "ranks_at_fault", json::value_t::array)) {
    if (!rank.is_number_unsigned() ||
        std::cmp_greater_equal(rank.get<uint64_t>(), num_ranks)) {
      RefuseField("ranks_at_fault");
    }
    failure.ranks_at_fault.insert(rank.get<int>());
  }
  if (!entry.contains("devices_at_fault")) return failure;
  failure.has_traced_blame = true;
  for (const json& device :
       Field(entry, "devices_at_fault", json::value_t::array)) {
    if (!device.is_number_integer()) RefuseField("devices_at_fault");
    failure.devices_at_fault.insert(device.get<int64_t>());
  }
  failure.is_deadlock = Field(entry, "is_deadlock", json::value_t::boolean);
  return failure;
}

CliqueRecord ParseFile(const json& file) {
  if (!file.contains("format") || file["format"] != "coterie.flight_record") {
    throw UnusableFile("it is not a flight record");
  }
  if (const uint64_t version = Number(file, "version", 1);
      version > kFormatVersion) {
    throw UnusableFile(absl::StrCat("it has version ", version,
                                    ", which needs a newer coterie"));
  }
  const json& about = Field(file, "clique", json::value_t::object);
  CliqueRecord clique = {
      Text(about, "id"),
      static_cast<int>(Number(about, "num_ranks", 1, kMaxRanks))};
  if (file.contains("failure") && !file["failure"].is_null()) {
    clique.failure = ParseFailure(file["failure"], clique.num_ranks);
  }
  for (const json& entry : Field(file, "ranks", json::value_t::array)) {
    clique.ranks[Rank(entry, "rank", clique.num_ranks)] =
        ParseRank(entry, clique.num_ranks);
  }
  if (clique.ranks.empty()) RefuseField("ranks");
  return clique;
}

// A key that grows as a rank runs, to tell which of its two records is later.
auto Progress(const RankRecord& rank) {
  uint64_t num_other_calls = rank.num_one_sided_calls;
  const auto count = [&](const Calls& calls) {
    if (!calls.empty()) num_other_calls += calls.rbegin()->first;
  };
  count(rank.bootstrap_calls);
  for (const auto& [peer, calls] : rank.sends) count(calls);
  for (const auto& [peer, calls] : rank.receives) count(calls);
  return std::tuple(rank.num_collectives, rank.last_call_time_ms,
                    num_other_calls, rank.is_dead, rank.has_left);
}

void Merge(CliqueRecord part, CliqueRecord& whole) {
  if (whole.ranks.empty()) {
    whole = std::move(part);
    return;
  }
  if (part.num_ranks != whole.num_ranks) {
    throw UnusableFile(absl::StrCat("it gives the clique ", part.num_ranks,
                                    " ranks, and an earlier file ",
                                    whole.num_ranks));
  }
  // Each machine may record a different failure. Prefer a failure that names
  // who is at fault.
  if (part.failure &&
      (!whole.failure || (whole.failure->ranks_at_fault.empty() &&
                          whole.failure->devices_at_fault.empty()))) {
    whole.failure = std::move(part.failure);
  }
  for (auto& [rank, record] : part.ranks) {
    RankRecord& known = whole.ranks[rank];
    if (Progress(record) >= Progress(known)) known = std::move(record);
  }
}

std::set<fs::path> ListFolder(const std::string& folder) {
  try {
    return {fs::directory_iterator(folder), fs::directory_iterator()};
  } catch (const fs::filesystem_error& error) {
    throw UsageError(absl::StrCat("cannot read the folder \"", folder,
                                  "\": ", error.code().message()));
  }
}

uint64_t LastCallTimeMs(const CliqueRecord& clique) {
  uint64_t latest = 0;
  for (const auto& [rank, record] : clique.ranks) {
    latest = std::max(latest, record.last_call_time_ms);
  }
  return latest;
}

}  // namespace

FlightRecords ReadFlightRecords(const std::string& folder) {
  FlightRecords records;
  std::map<std::string, CliqueRecord> by_id;
  for (const fs::path& path : ListFolder(folder)) {
    try {
      CliqueRecord part = ParseFile(ReadJsonFile(path));
      CliqueRecord& whole = by_id[part.id];
      Merge(std::move(part), whole);
    } catch (const UnusableFile& problem) {
      records.warnings.push_back(absl::StrCat(
          "skipped ", Printable(path.filename()), ": ", problem.what()));
    }
  }
  for (auto& [id, clique] : by_id) records.cliques.push_back(std::move(clique));
  std::ranges::stable_sort(records.cliques, {}, LastCallTimeMs);
  return records;
}

}  // namespace coterie::cli
