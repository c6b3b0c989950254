// The error messages with which every backend reports a failed call.
#ifndef COTERIE_RUNTIME_COLLECTIVE_CALL_ERRORS_H_
#define COTERIE_RUNTIME_COLLECTIVE_CALL_ERRORS_H_

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/status.h"
#include "absl/strings/string_view.h"
#include "absl/types/span.h"
#include "runtime/base/deadline.h"
#include "runtime/collective/signature.h"

namespace coterie {

// Such as "all_reduce(f32, count 1024, sum)".
std::string ToString(const Signature& signature);

// Returns a FailedPrecondition which says that the ranks disagree about
// `subject`. `sides[r]` describes what rank r has, or is empty if that is not
// known yet. The error blames the ranks outside the largest set of ranks that
// agree. If the unknown ranks could change which set is the largest, it blames
// nobody.
absl::Status DisagreementError(absl::string_view subject,
                               absl::Span<const std::string> sides);

// A DisagreementError about a clique's collective number `sequence`, counted
// from 1.
absl::Status MismatchError(uint64_t sequence,
                           absl::Span<const Signature> calls);

// Says that a send does not match its receive, and blames both ranks.
absl::Status TransferMismatchError(int sender, const Signature& sent,
                                   int receiver, const Signature& expected);

// Says that `rank` waited in `activity` until the deadline. `absent` lists the
// ranks that it waited for, and is empty if they are unknown. If the wait was
// for every rank, pass the clique's `num_ranks`, and the message also lists the
// ranks that arrived.
absl::Status AbsenceError(int rank, absl::string_view activity,
                          Duration timeout, std::vector<int> absent,
                          int num_ranks = 0);

// The AbsenceError of a wait for a signal from `peer`.
absl::Status LateSignalError(int rank, int peer, int signal, Duration timeout);

// The words with which an AbsenceError names the ranks `absent`.
std::string DescribeAbsence(absl::Span<const int> absent);

// Says that the processes of the ranks `dead` ended without notice.
absl::Status DeathError(std::vector<int> dead);

// Says that `rank` has left the clique, although a call of `caller` needs it.
absl::Status DepartureError(int rank, int caller);

// Says that no connection to `rank`, on another machine, could be made.
// `reason` may be empty.
absl::Status UnreachableError(int rank, absl::string_view reason = "");

// `stopped` lists the ranks whose processes are stopped, as by SIGSTOP. If
// there are any, and `failure` is a missed deadline, returns `failure` with
// only those ranks blamed. The reason is that other absent ranks may have been
// waiting for the stopped ranks in an earlier call. Otherwise returns `failure`
// unchanged.
absl::Status BlameStopped(const absl::Status& failure,
                          std::vector<int> stopped);

// Such as "collective 3, all_reduce(f32, count 1024, sum)", which can serve as
// the `activity` of an AbsenceError.
std::string DescribeCollective(uint64_t sequence, const Signature& signature);

}  // namespace coterie

#endif  // COTERIE_RUNTIME_COLLECTIVE_CALL_ERRORS_H_
