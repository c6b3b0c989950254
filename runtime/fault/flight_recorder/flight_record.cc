// Writes flight records as JSON.
#include "runtime/fault/flight_recorder/flight_record.h"

#include <nlohmann/json.hpp>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/posix.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"

namespace coterie {
namespace {

using OrderedJson = nlohmann::ordered_json;

constexpr int kRecordVersion = 1;

const char* OperationOf(const FlightEntry& entry) {
  if (entry.kind == FlightEntry::Kind::kCollective)
    return NameOf(entry.signature.operation);
  return entry.kind == FlightEntry::Kind::kSend ? "send" : "recv";
}

OrderedJson JsonOfOneSided(const FlightEntry& entry) {
  const Signature& signature = entry.signature;
  OrderedJson call = {{"sequence", entry.sequence},
                      {"unix_time_ms", entry.unix_time_ns / 1'000'000},
                      {"op", NameOf(entry.one_sided_kind())},
                      {"peer", entry.peer}};
  if (signature.root != OneSided::kNoSignal) call["signal"] = signature.root;
  if (entry.kind != FlightEntry::Kind::kSignal) call["count"] = signature.count;
  if (entry.kind == FlightEntry::Kind::kPut) {
    call["dtype"] = NameOf(signature.type);
    call["offset"] = signature.recv.bits;
  }
  return call;
}

OrderedJson JsonOf(const FlightEntry& entry) {
  const bool is_host_call = entry.kind == FlightEntry::Kind::kHostCall;
  const bool is_collective = entry.kind == FlightEntry::Kind::kCollective;
  // The stored format calls a host call a "meeting".
  OrderedJson call = {
      {"kind", is_host_call    ? "meeting"
               : is_collective ? "collective"
                               : "transfer"},
      {"sequence", entry.sequence},
      {"unix_time_ms", entry.unix_time_ns / 1'000'000},
      {"op", is_host_call ? std::string(entry.label()) : OperationOf(entry)}};
  if (is_host_call) return call;
  if (entry.thunk_id >= 0)
    call["thunk"] = {{"id", entry.thunk_id},
                     {"annotation", std::string(entry.label())}};
  const Signature& signature = entry.signature;
  call["dtype"] = NameOf(signature.type);
  call["count"] = signature.count;
  if (!is_collective) call["peer"] = entry.peer;
  if (Reduces(signature.operation))
    call["reduction"] = NameOf(signature.reduction);
  if (HasRoot(signature.operation)) call["root"] = signature.root;
  if (Normalizes(signature.operation)) call["hidden_size"] = signature.root;
  if (HasSharedCounts(signature.operation))
    call["counts_digest"] = static_cast<uint32_t>(signature.root);
  for (const auto& [name, placement] :
       {std::pair{"send", signature.send}, {"recv", signature.recv}}) {
    if (placement.window() != 0)
      call[name] = {{"window", placement.window()},
                    {"offset", placement.offset()}};
  }
  return call;
}

std::string DumpRecord(const FlightRecord& clique,
                       absl::Span<const FlightRecord::Rank> ranks) {
  OrderedJson record = {{"format", "coterie.flight_record"},
                        {"version", kRecordVersion},
                        {"clique",
                         {{"id", clique.clique_id},
                          {"num_ranks", clique.num_ranks},
                          {"communication_id", clique.communication_id}}},
                        {"failure", nullptr},
                        {"ranks", OrderedJson::array()}};
  if (const absl::Status& failure = clique.failure; !failure.ok()) {
    record["failure"] = {{"code", absl::StatusCodeToString(failure.code())},
                         {"message", std::string(failure.message())},
                         {"ranks_at_fault", RanksAtFault(failure)},
                         {"devices_at_fault", DevicesAtFault(failure)},
                         {"is_deadlock", IsDeadlock(failure)}};
  }
  for (const FlightRecord::Rank& rank : ranks) {
    OrderedJson calls = OrderedJson::array();
    // These have a list of their own, since older readers refuse a call of an
    // unknown kind.
    OrderedJson one_sided_calls = OrderedJson::array();
    bool is_last_call_one_sided = false;
    for (const FlightEntry& entry : rank.recorder.calls().Latest()) {
      is_last_call_one_sided = entry.is_one_sided();
      if (entry.is_one_sided()) {
        one_sided_calls.push_back(JsonOfOneSided(entry));
      } else {
        calls.push_back(JsonOf(entry));
      }
    }
    record["ranks"].push_back(
        {{"rank", rank.rank},
         {"device", rank.device},
         {"state", rank.state},
         {"num_collectives", rank.recorder.num_collectives()},
         {"awaited_devices", rank.awaited_devices},
         {"calls", std::move(calls)}});
    if (one_sided_calls.empty()) continue;
    OrderedJson& added = record["ranks"].back();
    added["one_sided_calls"] = std::move(one_sided_calls);
    added["is_last_call_one_sided"] = is_last_call_one_sided;
  }
  // An error message may quote bytes that are not UTF-8.
  return record.dump(-1, ' ', false, OrderedJson::error_handler_t::replace) +
         "\n";
}

}  // namespace

std::string FlightRecord::ToJson() const { return DumpRecord(*this, ranks); }

absl::Status FlightRecord::WriteFiles(const std::string& folder) const {
  for (const Rank& rank : ranks) {
    COTERIE_RETURN_IF_ERROR(
        WriteWholeFile(absl::StrCat(folder, "/coterie-", clique_id, "-rank",
                                    rank.rank, ".json"),
                       DumpRecord(*this, {&rank, 1}), IfExists::kReplace));
  }
  return absl::OkStatus();
}

}  // namespace coterie
