// Groups and events that are misused, and what is left of them afterwards.
#include "coterie/coterie.hpp"
#include "tests/support/call.h"
#include "tests/support/checked_call.h"
#include "tests/support/element_type.h"
#include "tests/support/guarded_buffer.h"
#include "tests/support/rank_test.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

bool IsThreeHostThreads(const Target& target) {
  return target.Name() == "host_threads_3";
}

RANK_TEST(EndGroupNeedsAnOpenGroup, IsThreeHostThreads(target)) {
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"group"},
               [&] { EndGroup(rank); });
  Check(rank, {.count = 8});
}

RANK_TEST(AGroupSurvivesTheCallsItRefuses, IsThreeHostThreads(target)) {
  Coterie_Stream* stream = rank.side_stream();
  const CheckedCall accepted(rank, {.count = 8});
  const CheckedCall refused(rank, {.count = 8});
  BeginGroup(rank);
  accepted.Launch();
  RequireError(kInvalid, {"event"}, [&] { refused.LaunchWithEvent({}); });
  RequireError(kInvalid, {"stream"},
               [&] { refused.Launch({.stream = stream}); });
  EndGroup(rank);
  accepted.Verify();
  refused.VerifyUntouched();
}

RANK_TEST(AnInnerGroupGivesNoEventButStillCloses, IsThreeHostThreads(target)) {
  const CheckedCall checked(rank, {.count = 8});
  Coterie_Event* event = nullptr;
  BeginGroup(rank);
  checked.Launch();
  BeginGroup(rank);
  RequireError(kInvalid, {"event"}, [&] { EndGroup(rank, {.event = &event}); });
  REQUIRE(event == nullptr);
  EndGroup(rank);
  checked.Verify();
}

RANK_TEST(ASendToOneselfNeedsItsRecv, IsThreeHostThreads(target)) {
  const GuardedBuffer buffer(rank, Bytes(8));
  const auto send = [&] {
    client::Communicator_Send({.communicator = rank.communicator(),
                               .send = buffer.send(),
                               .count = 8,
                               .element_type = COTERIE_TYPE_U8,
                               .peer = rank.index()});
  };
  RequireError(kInvalid, {"group"}, send);

  // The group is dropped whole, and closed.
  const CheckedCall checked(rank, {.count = 8});
  BeginGroup(rank);
  checked.Launch();
  send();
  RequireError(kInvalid, {"group"}, [&] { EndGroup(rank); });
  checked.VerifyUntouched();
  checked.Launch();
  checked.Verify();
}

RANK_TEST(EventsAndStreamsRefuseBadFields, IsThreeHostThreads(target)) {
  Coterie_Stream* stream = rank.side_stream();
  const CheckedCall checked(rank, {.count = 8});
  RequireError(kInvalid, {"cuda_stream"},
               [&] { checked.Launch({.cuda_stream = stream}); });
  for (const int ordinal : {-1, 1}) {
    RequireError(kInvalid, {"device_ordinal"}, [&] {
      client::Stream_Create(
          {.client = rank.client(), .device_ordinal = ordinal});
    });
  }

  const client::Event event = checked.LaunchWithEvent({.stream = stream});
  RequireError(kInvalid, {"callback"},
               [&] { client::Event_OnReady({.event = event.get()}); });
  RequireError(kInvalid, {"timeout_ms"}, [&] {
    client::Event_Await({.event = event.get(), .timeout_ms = -1});
  });
  RequireError(kInvalid, {"timeout_ms"}, [&] {
    client::Stream_Synchronize({.stream = stream, .timeout_ms = -1});
  });
  client::Event_Await({.event = event.get(), .timeout_ms = INT64_MAX});
  checked.Verify();
}

}  // namespace
}  // namespace coterie::test
