#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include "tests/program/runner.h"
#include "tests/support/call.h"
#include "tests/support/rank_test.h"

namespace coterie::test {
namespace {

Step Sum(uint64_t count = 100) {
  return Collective(COTERIE_THUNK_ALL_REDUCE, Words(0, 0, count),
                    Words(1, 0, count));
}

Step CallWithCopy(const char* name) {
  return CallOf(name, {{Words(0, 0, 1), false}, {Words(0, 0, 1), true}});
}

RANK_TEST(AFailedCallbackEndsTheRunOnEveryRankAndTheNextOneWorks,
          HasThreeRanks(target)) {
  rank.Rejoin();
  const ProgramSpec spec =
      SpecFor(rank, {CallWithCopy("first"), Sum(), CallWithCopy("last")});
  bool fails = false;
  int num_later_calls = 0;
  const auto first = [&](const Coterie_Callback_Args& call) {
    RequireEqual(call.thunk.id, 100);
    RequireEqual(std::string(call.thunk.annotation), "step 0");
    RequireEqual(call.device, rank.index());
    if (fails && rank.index() == 1)
      throw client::Error(COTERIE_CODE_DATA_LOSS, "a NaN");
  };
  const Buffers buffers(rank, spec);
  const Runner runner(
      rank, spec,
      {{"first", first}, {"last", [&](const auto&) { ++num_later_calls; }}});
  runner.Check(buffers, rank.NextSeed());
  fails = true;
  const client::Error error = RequireError(
      COTERIE_CODE_DATA_LOSS,
      {R"(thunk 100 "step 0": the callback "first" failed: a NaN)"},
      [&] { runner.Finish(buffers); });
  if (rank.index() != 1) REQUIRE(error.ranks_at_fault() == std::vector{1});
  REQUIRE(error.devices_at_fault() == std::vector<int64_t>{1});
  if (rank.index() == 1 || !rank.target().on_gpu())
    RequireEqual(num_later_calls, 1);
  rank.device().Synchronize();
  rank.Barrier();
  fails = false;
  runner.Check(buffers, rank.NextSeed());
}

RANK_TEST(ACallbackThatFailsOnAHostStreamShowsInTheEvent,
          target.Name() == "host_threads_1") {
  rank.Rejoin();
  const ProgramSpec spec = SpecFor(rank, {CallOf("f")});
  const Runner runner(rank, spec, {{"f", [](const auto&) {
                                      throw client::Error(COTERIE_CODE_INTERNAL,
                                                          "late");
                                    }}});
  const Buffers buffers(rank, spec);
  RequireError(COTERIE_CODE_INTERNAL, {"thunk 100", "late"}, [&] {
    Coterie_Event* event = nullptr;
    runner.Launch(buffers, {.stream = rank.side_stream(1), .event = &event});
    client::Event_Await({.event = client::Event(event).get()});
  });
}

RANK_TEST(ADisagreementNamesItsThunk, HasThreeRanks(target)) {
  rank.Rejoin({{"check_calls", "true"}});
  const ProgramSpec spec =
      SpecFor(rank, {Sum(), Start(Sum(rank.index() == 2 ? 50 : 100)), Done(0)});
  const Buffers buffers(rank, spec);
  const Runner runner(rank, spec);
  RequireBlame(RequireError(COTERIE_CODE_FAILED_PRECONDITION,
                            {R"(thunk 101 "step 1")", "count 50"},
                            [&] { runner.Finish(buffers); }),
               {2});
  rank.device().Synchronize();
  rank.Barrier();
}

RANK_TEST(TheDeadlineNamesAThunkThatARankLacks, HasThreeRanks(target)) {
  rank.Rejoin({{"timeout", rank.target().on_real_gpu() ? "5s" : "2s"}});
  const ProgramSpec spec = SpecFor(
      rank, rank.index() == 1 ? std::vector{Sum()} : std::vector{Sum(), Sum()});
  const Buffers buffers(rank, spec);
  const Runner runner(rank, spec);
  if (rank.index() == 1) {
    runner.Finish(buffers);
  } else {
    RequireBlame(
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {R"(thunk 101 "step 1")"},
                     [&] { runner.Finish(buffers); }),
        {1});
  }
  rank.device().Synchronize();
  rank.Barrier();
}

// Devices 0 and 1 disagree about their sum. Device 1 must not go on to hand
// what came of it to device 2, which shares no clique with device 0.
RANK_TEST(AFailureOnAStreamEndsTheRunsOtherCliquesToo,
          HasThreeRanks(target) && target.processes) {
  rank.Rejoin();
  const auto spec_with = [&](uint64_t first_count) {
    Step second = Collective(COTERIE_THUNK_ALL_REDUCE, Words(1, 0, 100),
                             Words(0, 0, 100));
    second.grouping = 1;
    ProgramSpec spec = SpecFor(rank, {Sum(first_count), second});
    spec.groupings = {{{{0, 1}, {2}}}, {{{0}, {1, 2}}}};
    return spec;
  };
  const ProgramSpec good = spec_with(100);
  const Buffers buffers(rank, good);
  Runner(rank, good).Check(buffers, rank.NextSeed());

  const Runner runner(rank, spec_with(rank.index() == 0 ? 50 : 100));
  // Device 1 has put all its work on the stream before any of it can fail.
  if (rank.index() == 0) rank.Barrier();
  const client::Error error = RequireError(
      COTERIE_CODE_FAILED_PRECONDITION, {"is at fault", "count 50"}, [&] {
        Coterie_Event* event = nullptr;
        runner.Launch(buffers,
                      {.stream = rank.side_stream(1), .event = &event});
        if (rank.index() != 0) rank.Barrier();
        client::Event_Await({.event = client::Event(event).get()});
      });
  RequireEqual(error.devices_at_fault().size(), 1U);
  client::Stream_Synchronize({.stream = rank.side_stream(1)});
  // Device 2 must not have added the poison of device 1 to its own input.
  if (rank.index() == 2)
    REQUIRE(Read(rank, buffers.list()[0].data, 400) == Bytes(400, 0xff));
  rank.Barrier();
}

// Device 1 waits for device 2, so it never comes to its sum with device 0.
RANK_TEST(AProgramBlamesTheLateDeviceAndNotTheOneThatWaitsForIt,
          target.Name() == "host_processes_3") {
  rank.Rejoin({{"timeout", "1s"}});
  Step second = Sum();
  second.grouping = 1;
  ProgramSpec spec = SpecFor(rank, {Sum(), second});
  spec.groupings = {{{{0}, {1, 2}}}, {{{0, 1}, {2}}}};
  const Buffers buffers(rank, spec);
  const Runner runner(rank, spec);
  runner.Check(buffers, rank.NextSeed());
  if (rank.index() != 2) {
    const client::Error error =
        RequireError(COTERIE_CODE_DEADLINE_EXCEEDED, {"device 2 is at fault"},
                     [&] { runner.Finish(buffers); });
    REQUIRE(error.devices_at_fault() == std::vector<int64_t>{2});
    REQUIRE(rank.index() == 1 || error.ranks_at_fault().empty());
  }
  rank.Barrier();
}

// Device 2 meets the first barrier of the others with another call. Their
// copies then read its source, which it has not said is ready.
RANK_TEST(AGatherByPeerCopiesIsPoisonedIfItsBarrierFails,
          HasThreeRanks(target) && !target.processes &&
              (target.backend == "host" || target.backend == "peer")) {
  rank.Rejoin();
  Step gather =
      Collective(COTERIE_THUNK_ALL_GATHER, Words(0, 0, 4), Words(1, 0, 12));
  gather.p2p_memcpy_enabled = true;
  const ProgramSpec spec = SpecFor(
      rank, rank.index() == 2 ? std::vector{CallOf("wait"), Sum(), gather}
                              : std::vector{gather});
  const Buffers buffers(rank, spec);
  const Runner runner(rank, spec,
                      {{"wait", [&](const auto&) { rank.Barrier(); }}});
  Write(rank, buffers.list()[1].data, Bytes(48, 0));
  if (rank.index() == 2) {
    RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"barrier"},
                 [&] { runner.Finish(buffers); });
    rank.device().Synchronize();
  } else {
    runner.Launch(buffers, {.stream = rank.side_stream(1)});
    rank.Barrier();
    client::Stream_Synchronize({.stream = rank.side_stream(1)});
    REQUIRE(Read(rank, buffers.list()[1].data, 48) == Bytes(48, 0xff));
  }
  rank.Barrier();
}

RANK_TEST(ARunThatIsRefusedCanBeRetried, target.Name() == "host_processes_3") {
  const ProgramSpec spec = SpecFor(rank, {Sum()});
  const Buffers buffers(rank, spec);
  const Runner runner(rank, spec);
  const Coterie_Buffer good = buffers.list()[0];
  auto* const other = static_cast<std::byte*>(buffers.list()[1].data);
  const auto refuses = [&](const std::vector<Coterie_Buffer>& list,
                           const char* mention, Coterie_Launch launch = {}) {
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {mention}, [&] {
      client::Executor_Run({.executor = runner.executor(),
                            .buffers = list.data(),
                            .num_buffers = list.size(),
                            .launch = launch});
    });
  };
  if (rank.index() == 0) {
    refuses({good}, "num_buffers is 1");
    refuses({good, {other, kPage - 1}}, "buffers[1].size");
    refuses({good, {nullptr, kPage}}, "buffers[1].data is null");
    refuses({good, {other + 8, kPage}}, "aligned to 16");
    refuses({good, good}, "overlaps buffers[0]");
    refuses(buffers.list(), "cuda_stream", {.cuda_stream = other});
  }
  runner.Check(buffers, rank.NextSeed());
}

RANK_TEST(AnExecutorRefusesBadArguments, target.Name() == "host_threads_1") {
  const auto refuses = [&](const ProgramSpec& spec,
                           Coterie_Executor_Create_Args args,
                           const char* mention) {
    const client::Program program = spec.Build();
    args.client = rank.client();
    args.program = program.get();
    RequireError(COTERIE_CODE_INVALID_ARGUMENT, {mention},
                 [&] { client::Executor_Create(args); });
  };
  const ProgramSpec two = {.num_replicas = 2};
  const int64_t devices[] = {1, 5};
  const auto idle = [](Coterie_Callback_Args* /*args*/) -> Coterie_Error* {
    return nullptr;
  };
  const Coterie_Callback callbacks[] = {{"f", idle}, {"f", idle}, {"g"}};
  refuses(two, {.device = 2}, "device is 2");
  refuses(two, {.device_ordinal = 1}, "device_ordinal");
  refuses(two, {.local_devices = devices, .num_local_devices = 1},
          "local_devices lacks");
  refuses(two, {.device = 1, .local_devices = devices, .num_local_devices = 2},
          "local_devices has 5");
  refuses(two, {.callbacks = callbacks, .num_callbacks = 2},
          "callbacks[1].name");
  refuses(two, {.callbacks = callbacks + 2, .num_callbacks = 1},
          "callbacks[0].call");
  refuses(two, {.side_cuda_stream = &rank}, "side stream");
  refuses({.steps = {CallOf("h")}}, {}, R"(callbacks lacks "h")");
  refuses({.num_replicas = 4097, .sizes = {kPage, kPage}, .steps = {Sum()}}, {},
          "at most 4096 ranks");
}

RANK_TEST(ALostTaskMakesAnExecutorsKeysStale,
          target.Name() == "host_threads_3") {
  rank.Rejoin();
  const uint64_t incarnations[] = {7, 7, 8};
  const ProgramSpec spec = SpecFor(rank, {Sum()});
  const Buffers buffers(rank, spec);
  const Runner runner(rank, spec, {}, {.incarnations = incarnations});
  runner.Check(buffers, rank.NextSeed());
  const Coterie_TaskState task = {.incarnation = 7, .is_connected = true};
  client::Client_UpdateTaskStates(
      {.client = rank.client(), .tasks = &task, .num_tasks = 1});
  RequireError(COTERIE_CODE_FAILED_PRECONDITION, {"incarnation 8"},
               [&] { runner.Finish(buffers); });
}

}  // namespace

}  // namespace coterie::test
