// Counts a rank's calls, and appends them to its ring.
#include "runtime/fault/flight_recorder/flight_recorder.h"

#include <time.h>

#include "runtime/base/ranges.h"

namespace coterie {
namespace {

// Returns the time to within a few milliseconds, at a fraction of the cost of
// the exact time.
int64_t CoarseUnixTimeNs() {
  timespec time{};
  clock_gettime(CLOCK_REALTIME_COARSE, &time);
  return time.tv_sec * 1'000'000'000 + time.tv_nsec;
}

// Each counter has one writer, so no atomic read-modify-write is needed.
uint64_t Increment(std::atomic<uint64_t>& count) {
  const uint64_t next = count.load(std::memory_order_relaxed) + 1;
  count.store(next, std::memory_order_relaxed);
  return next;
}

}  // namespace

size_t FlightRecorder::SizeFor(size_t num_ranks) {
  return RoundUp(sizeof(Page) + num_ranks * sizeof(Traffic), alignof(Page));
}

void FlightRecorder::Record(const Batch& batch) const {
  // The fields are set one by one, because GCC would zero the whole entry with
  // a string instruction, which is slow to start.
  FlightEntry entry;
  entry.unix_time_ns = CoarseUnixTimeNs();
  entry.thunk_id = batch.thunk.id;
  entry.set_label(batch.thunk.annotation);
  for (const Collective& call : batch.collectives) {
    entry.sequence = Increment(page_->num_collectives);
    entry.signature = call.signature;
    entry.peer = 0;
    entry.kind = FlightEntry::Kind::kCollective;
    page_->calls.Append(entry);
  }
  for (const Transfer& transfer : batch.transfers) {
    Traffic& traffic = TrafficWith(transfer.peer);
    entry.sequence =
        Increment(transfer.is_send ? traffic.num_sends : traffic.num_receives);
    entry.signature = transfer.signature;
    entry.peer = transfer.peer;
    entry.kind =
        transfer.is_send ? FlightEntry::Kind::kSend : FlightEntry::Kind::kRecv;
    page_->calls.Append(entry);
  }
  for (const OneSided& call : batch.one_sided) {
    const bool is_put = call.kind == OneSided::Kind::kPut;
    entry.sequence = Increment(page_->num_one_sided_calls);
    entry.signature = {
        .count = is_put ? call.size / SizeOf(call.type) : call.num_awaited,
        .type = call.type,
        .root = call.signal,
        .recv = {call.offset}};
    entry.peer = call.peer;
    entry.kind = FlightEntry::KindOf(call.kind);
    page_->calls.Append(entry);
  }
}

void FlightRecorder::RecordHostCall(absl::string_view function) const {
  FlightEntry entry = {.unix_time_ns = CoarseUnixTimeNs(),
                       .sequence = Increment(page_->num_host_calls),
                       .kind = FlightEntry::Kind::kHostCall};
  entry.set_label(function);
  page_->calls.Append(entry);
}

}  // namespace coterie
