// Posts a launch's calls for comparison, and turns a mismatch into an error.
#include "runtime/backends/gpu/nccl/call_checker.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "runtime/backends/gpu/nccl/fatbin.h"
#include "runtime/base/digest.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/call_errors.h"
#include "runtime/collective/collective_view.h"

namespace coterie::nccl {
namespace {

constexpr size_t kUsualNumTransfers = 64;

// A large clique records fewer signatures of each group, which keeps its table
// small.
RecordTable TableOf(std::byte* data, int num_ranks, uint16_t num_rows) {
  return {data, num_ranks, num_rows,
          static_cast<uint16_t>(
              std::clamp<int>(512 / num_ranks, 1, CallRecord::kMostShown))};
}

size_t SizeOfTable(const RecordTable& table) {
  return table.record_size() * table.num_ranks * table.num_rows;
}

// Copies memory that NCCL or a kernel may be writing with plain stores. The
// copy may be torn, so callers check CallRecord::stamp or
// TransferHeader::complement.
template <typename T>
[[gnu::no_sanitize_thread]] T Snapshot(const T& changing) {
  uint64_t words[sizeof(T) / sizeof(uint64_t)];
  const auto* from = reinterpret_cast<const volatile uint64_t*>(&changing);
  for (uint64_t& word : words) word = *from++;
  return std::bit_cast<T>(words);
}

// A header's flags: the transfer is part of an uneven all-to-all, and NCCL will
// register its buffer.
constexpr uint64_t kIsInCollective = 1;
constexpr uint64_t kIsRegistered = 2;

// Packs a transfer's count, type and flags. The result is never zero, because
// no element type is numbered zero. The count fits, because no buffer holds
// 2^56 elements.
uint64_t HeaderOf(const Transfer& transfer, uint64_t flags) {
  return transfer.signature.count << 8 |
         static_cast<uint64_t>(transfer.signature.type) << 2 | flags;
}

ElementType TypeOfHeader(uint64_t header) {
  return static_cast<ElementType>(header >> 2 & 0x3f);
}

// Whether both headers belong to collectives, and those differ in type. Two
// headers cannot show which rank is wrong, so such a mismatch is left to the
// comparison of all ranks' collectives.
bool ShowsDifferentCollectives(uint64_t header, uint64_t other) {
  return (header & other & kIsInCollective) != 0 &&
         TypeOfHeader(header) != TypeOfHeader(other);
}

// Unpacks `header` for an error message. The result reflects a flag only if
// `other` lacks it, so that the message shows only what differs.
Signature SignatureOfHeader(uint64_t header, uint64_t other) {
  const uint64_t flags = header & ~other;
  return {.count = header >> 8,
          .operation = (flags & kIsInCollective) != 0 ? Operation::kAllToAllV
                                                      : Operation::kTransfer,
          .type = TypeOfHeader(header),
          .send = (flags & kIsRegistered) != 0 ? Placement::RegisteredByGraph()
                                               : Placement{}};
}

// Returns nothing unless `rank` has completely posted launch `number`.
std::optional<PostedCalls> ReadCalls(const RecordTable& table, uint64_t number,
                                     int rank, const ThunkNames& thunk_names) {
  const CallRecord& changing = table.At(number, rank);
  const CallRecord record = Snapshot(changing);
  if (number == 0 || record.number != number ||
      record.stamp != number + record.digest)
    return std::nullopt;
  PostedCalls calls = {number, record.digest, record.num_calls,
                       record.sequence};
  const auto* shown = reinterpret_cast<const Signature*>(&changing + 1);
  for (uint64_t i = 0;
       i < std::min<uint64_t>(table.num_shown, record.num_calls); ++i)
    calls.shown.push_back(Snapshot(shown[i]));
  calls.thunk = thunk_names.NameOf(record.thunk_tag);
  return calls;
}

uint64_t LatestLaunch(const RecordTable& table, int rank) {
  return std::max(Snapshot(table.At(0, rank)).number,
                  Snapshot(table.At(1, rank)).number);
}

}  // namespace

size_t CallChecker::SharedTableSize(int num_ranks) {
  return SizeOfTable(TableOf(nullptr, num_ranks, 2));
}

absl::StatusOr<std::unique_ptr<CallChecker>> CallChecker::Create(
    cuda::Device& device, int rank, int num_ranks, const MachineState& machine,
    bool spans_machines, const LaunchCounters* counters) {
  std::unique_ptr<CallChecker> checker(
      new CallChecker(device, rank, num_ranks));
  checker->counters_ = counters;
  COTERIE_RETURN_IF_ERROR(
      checker->post_calls_.Load(device, coterie_nccl_fatbin, "post_calls"));
  COTERIE_RETURN_IF_ERROR(checker->post_transfers_.Load(
      device, coterie_nccl_fatbin, "post_transfers"));
  COTERIE_RETURN_IF_ERROR(checker->ReserveRecords(kUsualNumTransfers));
  COTERIE_ASSIGN_OR_RETURN(const auto view, machine.On(device));
  if (!spans_machines) {
    checker->host_table_ = TableOf(machine.OnHost().table, num_ranks, 2);
    checker->device_table_ = TableOf(view.table, num_ranks, 2);
    return checker;
  }
  checker->abort_flag_ = view.abort_flag;
  RecordTable table = TableOf(nullptr, 1, 1);
  COTERIE_ASSIGN_OR_RETURN(checker->private_table_,
                           cuda::TakePinnedCell(device, SizeOfTable(table)));
  table.data = checker->private_table_.get();
  std::memset(table.data, 0, SizeOfTable(table));
  checker->host_table_ = checker->device_table_ = table;
  return checker;
}

absl::Status CallChecker::PostCollectives(absl::Span<const Signature> calls,
                                          uint64_t thunk_tag,
                                          gpu::StartMark start, CUstream stream,
                                          Checks& checks) const {
  Digest digest;
  for (const Signature& call : calls) {
    for (const uint64_t word : std::bit_cast<SignatureWords>(call).at)
      digest.Add(word);
  }
  if (private_table_ == nullptr) checks.table = device_table_;
  checks.digest = digest.value();
  PostCallsParams params = {start,           counters_,     device_table_,
                            rank_in_table(), checks.digest, calls.size(),
                            thunk_tag};
  std::ranges::copy(calls.subspan(0, CallRecord::kMostShown), params.shown);
  return post_calls_.Launch(params, 1, stream);
}

absl::Status CallChecker::PostTransfers(const gpu::Work& work,
                                        bool are_registered,
                                        gpu::StartMark start, CUstream stream,
                                        Checks& checks) {
  const auto transfers_of = [&](const Collective& call) {
    return CollectiveView(call, work.lists, rank_, num_ranks_).transfers();
  };
  size_t num_left = work.transfers.size();
  for (const Collective& call : work.collectives)
    num_left += transfers_of(call).size();
  if (num_left == 0) return absl::OkStatus();
  COTERIE_RETURN_IF_ERROR(ReserveRecords(num_left));
  checks.transfers = records_.back().data.get();
  checks.num_transfers = static_cast<uint32_t>(num_left);

  PostTransfersParams params = {start, checks.transfers, work.thunk_tag,
                                abort_flag_};
  const auto post = [&](absl::Span<const Transfer> transfers, uint64_t flags) {
    if (are_registered) flags |= kIsRegistered;
    for (const Transfer& transfer : transfers) {
      params.transfers[params.count++] = {
          HeaderOf(transfer, flags),
          static_cast<uint64_t>(transfer.is_send ? 0 : transfer.peer + 1)};
      if (--num_left != 0 && params.count < PostTransfersParams::kCapacity)
        continue;
      COTERIE_RETURN_IF_ERROR(post_transfers_.Launch(params, 1, stream));
      params.records += std::exchange(params.count, 0);
    }
    return absl::OkStatus();
  };
  for (const Collective& call : work.collectives)
    COTERIE_RETURN_IF_ERROR(post(transfers_of(call), kIsInCollective));
  return post(work.transfers, 0);
}

absl::Status CallChecker::ReserveRecords(size_t count) {
  if (!records_.empty() && records_.back().count >= count)
    return absl::OkStatus();
  count = std::bit_ceil(count);
  COTERIE_ASSIGN_OR_RETURN(auto data,
                           cuda::MakePinned<TransferRecord>(
                               device_, (count - 1) * sizeof(TransferRecord)));
  std::fill_n(data.get(), count, TransferRecord{});
  const std::scoped_lock lock(records_mutex_);
  records_.push_back({std::move(data), count});
  return absl::OkStatus();
}

absl::Status CallChecker::FindMismatch(const ThunkNames& thunk_names) const {
  COTERIE_RETURN_IF_ERROR(FindMismatchedCollective(thunk_names));
  const std::scoped_lock lock(records_mutex_);
  for (const auto& [data, count] : records_) {
    for (const TransferRecord& changing : absl::MakeSpan(data.get(), count)) {
      const auto [own, received, sender, thunk_tag] = Snapshot(changing);
      if (received.value != ~received.complement || received.value == own.value)
        continue;
      if (ShowsDifferentCollectives(received.value, own.value)) continue;
      return thunk_names.Annotate(
          TransferMismatchError(static_cast<int>(sender - 1),
                                SignatureOfHeader(received.value, own.value),
                                rank_,
                                SignatureOfHeader(own.value, received.value)),
          thunk_tag);
    }
  }
  return absl::OkStatus();
}

std::optional<PostedCalls> CallChecker::ReadOwnCalls(
    const ThunkNames& thunk_names, uint32_t running_launch) const {
  const int rank = rank_in_table();
  const uint64_t number = LatestLaunch(host_table_, rank);
  std::optional<PostedCalls> calls =
      ReadCalls(host_table_, number, rank, thunk_names);
  if (calls.has_value())
    calls->is_running =
        Snapshot(host_table_.At(number, rank)).start_mark == running_launch;
  return calls;
}

// Compares the ranks' records of this rank's latest launch. It reports nothing
// until all ranks have posted, so that the error can blame the minority. Every
// launch polls for failures and may get here, so this allocates nothing while
// the ranks agree.
absl::Status CallChecker::FindMismatchedCollective(
    const ThunkNames& thunk_names) const {
  if (private_table_ != nullptr) return absl::OkStatus();
  const uint64_t number = LatestLaunch(host_table_, rank_);
  const uint64_t own_stamp = Snapshot(host_table_.At(number, rank_)).stamp;
  bool all_agree = true;
  for (int rank = 0; rank < num_ranks_; ++rank) {
    const CallRecord record = Snapshot(host_table_.At(number, rank));
    if (record.number != number || record.stamp != number + record.digest)
      return absl::OkStatus();
    all_agree = all_agree && record.stamp == own_stamp;
  }
  if (all_agree) return absl::OkStatus();
  std::vector<std::optional<PostedCalls>> posted(num_ranks_);
  for (int rank = 0; rank < num_ranks_; ++rank)
    posted[rank] = ReadCalls(host_table_, number, rank, thunk_names);
  return FindDisagreement(posted);
}

}  // namespace coterie::nccl
