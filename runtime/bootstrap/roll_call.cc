#include "runtime/bootstrap/roll_call.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "runtime/base/blame.h"
#include "runtime/base/status_macros.h"
#include "runtime/bootstrap/protocol.h"
#include "runtime/bootstrap/wire.h"
#include "runtime/core/call_errors.h"

namespace coterie {
namespace {

constexpr char kAnswer[] = "answer";

// The verdict that sends the members on to the next attempt.
constexpr absl::string_view kAbandoned = "abandoned";

// "COTERIE", so that garbage is not taken for another protocol version.
constexpr int64_t kMagic = 0x45495245544f43;

}  // namespace

// A status and a list of answers: the form of both answers and verdicts. They
// follow the version and the first answer's ranks, which every version has.
std::string RollCall::Encode(const Answers& answers) {
  WireWriter writer;
  writer.Integer(kMagic).Integer(ProtocolVersion());
  writer.Ranks(answers.ok() ? answers->front().ranks : std::vector<int>());
  writer.Status(answers.status());
  if (answers.ok()) {
    writer.Integer(std::ssize(*answers));
    for (const Answer& answer : *answers) {
      writer.Ranks(answer.ranks)
          .Status(answer.status)
          .String(answer.payload)
          .String(answer.phase);
    }
  }
  return writer.Finish();
}

RollCall::Answers RollCall::Decode(absl::string_view value, int num_ranks) {
  const auto damaged = [] {
    return absl::DataLossError(
        "the store holds a value that is damaged or not Coterie's");
  };
  WireReader reader(value);
  if (reader.Integer() != kMagic) return damaged();
  const int64_t version = reader.Integer();
  std::vector<int> speakers = reader.Ranks(num_ranks);
  if (version != ProtocolVersion()) {
    absl::Status mismatch = absl::FailedPreconditionError(
        absl::StrCat("the ranks' plugins speak different protocols, versions ",
                     ProtocolVersion(), " and ", version));
    if (speakers.empty()) return mismatch;
    // As an answer, so that the roll call goes on and the late ranks learn too.
    return std::vector{Answer{std::move(speakers), mismatch}};
  }
  const absl::Status status = reader.Status(num_ranks);
  std::vector<Answer> answers;
  for (size_t left = status.ok() ? reader.Length() : 0; left > 0; --left) {
    answers.push_back({reader.Ranks(num_ranks), reader.Status(num_ranks),
                       reader.String(), reader.String()});
    if (answers.back().ranks.empty()) return damaged();
  }
  COTERIE_RETURN_IF_ERROR(reader.Finish());
  COTERIE_RETURN_IF_ERROR(status);
  if (answers.empty()) return damaged();
  return answers;
}

absl::Status Seat::CheckForDeaths() const {
  std::vector<int> dead = find_dead ? find_dead() : std::vector<int>();
  return dead.empty() ? absl::OkStatus() : DeathError(std::move(dead));
}

RollCall::RollCall(const Seat& seat, std::string prefix, std::string phase,
                   std::vector<int> leader_ranks)
    : seat_(seat),
      prefix_(std::move(prefix)),
      phase_(std::move(phase)),
      verdict_key_(VerdictKey(prefix_)),
      deadline_(seat.timeout),
      wait_slice_(seat.wait_slice()),
      leader_ranks_(std::move(leader_ranks)) {}

std::string RollCall::VerdictKey(const std::string& prefix) {
  return prefix + "/verdict";
}

RollCall::Answers RollCall::Run(const Answer& answer) {
  if (seat_.leads()) return Lead(answer);

  COTERIE_RETURN_IF_ERROR(seat_.store->Put(KeyOf(kAnswer, answer.ranks.front()),
                                           Encode(std::vector{answer})));
  const Store::Lookup verdict = Await(verdict_key_);
  if (!verdict.ok()) return Publish(verdict.status());
  if (verdict->has_value()) return ReadVerdict(**verdict);
  return GiveUp();
}

RollCall::Answers RollCall::Lead(const Answer& own) {
  std::vector<Answer> answers = {own};
  std::vector<bool> is_present(seat_.num_ranks);
  for (int first = 0;;) {
    for (const int rank : answers.back().ranks) {
      if (is_present[rank]) {
        return Publish(
            Blame(absl::InvalidArgumentError(absl::StrCat(
                      "rank ", rank, " is in the local_ranks of two calls")),
                  {rank}));
      }
      is_present[rank] = true;
    }
    while (first < seat_.num_ranks && is_present[first]) ++first;
    if (first == seat_.num_ranks) return Publish(answers);

    const Store::Lookup value = Await(KeyOf(kAnswer, first), &verdict_key_);
    if (!value.ok()) return Publish(value.status());
    if (!value->has_value()) return GiveUp();
    Answers next = Decode(**value, seat_.num_ranks);
    if (!next.ok()) {
      return Publish(
          Blame(Annotate(next.status(), FormatRanks({first})), {first}));
    }
    answers.push_back(std::move(next->front()));
  }
}

RollCall::Answers RollCall::Publish(const Answers& verdict) {
  const auto standing = seat_.store->PutFirst(verdict_key_, Encode(verdict));
  if (standing.ok()) return ReadVerdict(*standing);
  return verdict.ok() ? standing.status() : verdict;
}

RollCall::Answers RollCall::Abandon() {
  COTERIE_ASSIGN_OR_RETURN(const std::string standing,
                           seat_.store->PutFirst(verdict_key_, kAbandoned));
  return ReadVerdict(standing);
}

RollCall::Answers RollCall::ReadVerdict(const std::string& value) {
  if (value != kAbandoned) return Decode(value, seat_.num_ranks);
  was_abandoned_ = true;
  return absl::AbortedError("the ranks have moved on to another attempt");
}

void RollCall::Forget(const std::vector<Answer>& answers) const {
  for (const Answer& answer : answers)
    seat_.store->Forget(KeyOf(kAnswer, answer.ranks.front()));
  seat_.store->Forget(verdict_key_);
}

Store::Lookup RollCall::Await(const std::string& key,
                              const std::string* or_else) {
  while (true) {
    Store::Lookup found =
        seat_.store->Get(key, deadline_.RemainingUpTo(wait_slice_));
    if (!found.ok() || found->has_value()) return found;
    COTERIE_RETURN_IF_ERROR(seat_.token->status());
    COTERIE_RETURN_IF_ERROR(seat_.CheckForDeaths());
    if (deadline_.HasPassed()) return std::nullopt;
    COTERIE_ASSIGN_OR_RETURN(const bool is_over, WhileWaiting());
    if (is_over) return std::nullopt;
    if (or_else != nullptr) {
      COTERIE_ASSIGN_OR_RETURN(const auto other, seat_.store->TryGet(*or_else));
      if (other.has_value()) return std::nullopt;
    }
  }
}

bool RollCall::HasAnswered(int rank) const {
  return seat_.store->TryGet(KeyOf(kAnswer, rank))
      .value_or(std::nullopt)
      .has_value();
}

RollCall::Answers RollCall::GiveUp() {
  std::vector<bool> is_present(seat_.num_ranks);
  const auto note = [&](const std::vector<int>& ranks) {
    for (const int rank : ranks) is_present[rank] = true;
  };
  note(seat_.local_ranks);
  note(leader_ranks_);

  std::vector<int> absent;
  for (int rank = 0; rank < seat_.num_ranks; ++rank) {
    if (is_present[rank]) continue;
    const Store::Lookup mark = seat_.store->TryGet(KeyOf(kAnswer, rank));
    if (mark.ok() && mark->has_value()) {
      const Answers answers = Decode(**mark, seat_.num_ranks);
      if (answers.ok()) note(answers->front().ranks);
    }
    if (!is_present[rank]) absent.push_back(rank);
  }
  return Publish(ErrorForAbsent(std::move(absent)));
}

absl::Status RollCall::ErrorForAbsent(std::vector<int> absent) const {
  // Everyone has answered, so it is the leader that has stopped.
  if (absent.empty() && !seat_.leads()) absent = leader_ranks_;
  return AbsenceError(seat_.local_ranks.front(), phase_, seat_.timeout,
                      std::move(absent), seat_.num_ranks);
}

std::string RollCall::KeyOf(const char* kind, int rank) const {
  return absl::StrCat(prefix_, "/", kind, "/", rank);
}

}  // namespace coterie
