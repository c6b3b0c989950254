// Converts failures and rank states to and from their protobuf messages.
#include "runtime/fault/failure_messages.h"

#include <cstring>

#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/messages.h"

namespace coterie {
namespace {

void WriteCause(const absl::Status& cause, messages::Cause& message) {
  *message.mutable_status() = ToMessage(cause);
  for (const int64_t device : DevicesAtFault(cause))
    message.add_devices_at_fault(device);
  message.set_is_deadlock(IsDeadlock(cause));
}

absl::Status ReadCause(const messages::Cause& message, int num_ranks) {
  const absl::Status cause = WithDevicesAtFault(
      FromMessage(message.status(), num_ranks),
      {message.devices_at_fault().begin(), message.devices_at_fault().end()});
  return message.is_deadlock() ? MarkAsDeadlock(cause) : cause;
}

void WritePosted(const PostedCalls& calls, messages::PostedCalls& message) {
  message.set_launch(calls.launch);
  message.set_digest(calls.digest);
  message.set_num_calls(calls.num_calls);
  message.set_sequence(calls.sequence);
  message.set_thunk(calls.thunk);
  std::string& signatures = *message.mutable_signatures();
  for (const Signature& call : calls.shown)
    signatures.append(reinterpret_cast<const char*>(&call), sizeof call);
}

absl::StatusOr<PostedCalls> ReadPosted(const messages::PostedCalls& message) {
  const std::string& signatures = message.signatures();
  if (signatures.size() % sizeof(Signature) != 0) return DamagedValueError();
  PostedCalls calls = {.launch = message.launch(),
                       .digest = message.digest(),
                       .num_calls = message.num_calls(),
                       .sequence = message.sequence(),
                       .thunk = message.thunk()};
  for (size_t at = 0; at < signatures.size(); at += sizeof(Signature))
    std::memcpy(&calls.shown.emplace_back(), &signatures[at],
                sizeof(Signature));
  return calls;
}

absl::StatusOr<std::vector<Blocker>> ReadBlockers(
    const messages::Blockers& message) {
  const int size = message.devices_size();
  if (message.processes_size() != size || message.is_certain_size() != size)
    return DamagedValueError();
  std::vector<Blocker> blockers(size);
  for (int i = 0; i < size; ++i) {
    blockers[i] = {message.devices(i), message.processes(i), /*num_hops=*/0,
                   message.is_certain(i)};
  }
  return blockers;
}

void WriteState(const RankState& state, messages::RankState& message) {
  message.set_rank(state.rank);
  message.set_num_collectives(state.num_collectives);
  message.set_num_host_calls(state.num_host_calls);
  for (const auto& [peer, traffic] : state.traffic) {
    message.add_peers(peer);
    message.add_num_sends(traffic.num_sends);
    message.add_num_receives(traffic.num_receives);
  }
  message.set_has_graphs(state.has_graphs);
  message.set_last_call(state.last_call);
  if (state.posted.has_value())
    WritePosted(*state.posted, *message.mutable_posted());
  for (const int rank : state.awaited) message.add_awaited(rank);
  message.set_is_in_nccl(state.is_in_nccl);
  for (const int rank : state.partners) message.add_partners(rank);
  message.set_is_in_host_call(state.is_in_host_call);
  for (const int rank : state.unanswered) message.add_unanswered(rank);
  if (!state.blockers.has_value()) return;
  messages::Blockers& blockers = *message.mutable_blockers();
  for (const Blocker& blocker : *state.blockers) {
    blockers.add_devices(blocker.device);
    blockers.add_processes(blocker.process);
    blockers.add_is_certain(blocker.is_certain);
  }
}

absl::StatusOr<RankState> ReadState(const messages::RankState& message,
                                    int num_ranks) {
  RankState state = {.rank = message.rank(),
                     .presence = Presence::kAlive,
                     .num_collectives = message.num_collectives(),
                     .num_host_calls = message.num_host_calls(),
                     .has_graphs = message.has_graphs(),
                     .last_call = message.last_call(),
                     .is_in_nccl = message.is_in_nccl(),
                     .is_in_host_call = message.is_in_host_call()};
  COTERIE_RETURN_IF_ERROR(ParseRanks({state.rank}, num_ranks).status());
  COTERIE_ASSIGN_OR_RETURN(state.awaited,
                           ParseRanks(message.awaited(), num_ranks));
  COTERIE_ASSIGN_OR_RETURN(state.partners,
                           ParseRanks(message.partners(), num_ranks));
  COTERIE_ASSIGN_OR_RETURN(state.unanswered,
                           ParseRanks(message.unanswered(), num_ranks));

  COTERIE_ASSIGN_OR_RETURN(const auto peers,
                           ParseRanks(message.peers(), num_ranks));
  if (message.num_sends_size() != message.peers_size() ||
      message.num_receives_size() != message.peers_size())
    return DamagedValueError();
  for (int i = 0; i < message.peers_size(); ++i)
    state.traffic[peers[i]] = {message.num_sends(i), message.num_receives(i)};

  if (message.has_posted()) {
    COTERIE_ASSIGN_OR_RETURN(state.posted, ReadPosted(message.posted()));
  }
  if (message.has_blockers()) {
    COTERIE_ASSIGN_OR_RETURN(state.blockers, ReadBlockers(message.blockers()));
  }
  return state;
}

}  // namespace

std::string SerializeNotice(const FailureNotice& notice) {
  messages::FailureNotice message;
  for (const int rank : notice.gone_ranks) message.add_gone_ranks(rank);
  if (notice.coordinator.has_value())
    message.set_coordinator(*notice.coordinator);
  if (notice.latest_run != 0) message.set_latest_run(notice.latest_run);
  WriteCause(notice.cause, *message.mutable_cause());
  return message.SerializeAsString();
}

absl::StatusOr<FailureNotice> ParseNotice(absl::string_view value,
                                          int num_ranks) {
  COTERIE_ASSIGN_OR_RETURN(const auto message,
                           ParseMessage<messages::FailureNotice>(value));
  FailureNotice notice = {ReadCause(message.cause(), num_ranks)};
  if (notice.cause.ok()) return DamagedValueError();
  COTERIE_ASSIGN_OR_RETURN(notice.gone_ranks,
                           ParseRanks(message.gone_ranks(), num_ranks));
  if (message.has_coordinator()) {
    COTERIE_RETURN_IF_ERROR(
        ParseRanks({message.coordinator()}, num_ranks).status());
    notice.coordinator = message.coordinator();
  }
  notice.latest_run = message.latest_run();
  return notice;
}

std::string SerializeReport(const FailureReport& report) {
  messages::FailureReport message;
  for (const RankState& state : report.states)
    WriteState(state, *message.add_states());
  WriteCause(report.cause, *message.mutable_cause());
  return message.SerializeAsString();
}

absl::StatusOr<FailureReport> ParseReport(absl::string_view value,
                                          int num_ranks) {
  COTERIE_ASSIGN_OR_RETURN(
      const auto message,
      ParseMessage<messages::FailureReport>(value, num_ranks));
  FailureReport report = {ReadCause(message.cause(), num_ranks)};
  for (const messages::RankState& state : message.states()) {
    COTERIE_ASSIGN_OR_RETURN(report.states.emplace_back(),
                             ReadState(state, num_ranks));
  }
  return report;
}

}  // namespace coterie
