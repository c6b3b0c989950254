#include "runtime/backends/nccl/call_checker.h"

#include <algorithm>
#include <bit>
#include <cstring>
#include <string>

#include "absl/strings/str_cat.h"
#include "runtime/base/digest.h"
#include "runtime/core/call_errors.h"
#include "runtime/core/shape.h"

// The build makes this from kernels/kernels.cu.
extern "C" const unsigned char coterie_nccl_fatbin[];

namespace coterie::nccl {
namespace {

constexpr size_t kUsualNumTransfers = 64;

// A large clique shows fewer calls of a group, since all ranks gather them.
RecordTable TableOf(std::byte* data, int num_ranks, uint16_t num_rows) {
  return {data, num_ranks, num_rows,
          static_cast<uint16_t>(
              std::clamp<int>(512 / num_ranks, 1, CallRecord::kMostShown))};
}

size_t SizeOfTable(const RecordTable& table) {
  return table.record_size() * table.num_ranks * table.num_rows;
}

// Copies memory that NCCL or a kernel may be writing with plain stores. Stamps
// and complements tell whether the copy is whole.
template <typename T>
[[gnu::no_sanitize_thread]] T Snapshot(const T& changing) {
  uint64_t words[sizeof(T) / sizeof(uint64_t)];
  const auto* from = reinterpret_cast<const volatile uint64_t*>(&changing);
  for (uint64_t& word : words) word = *from++;
  return std::bit_cast<T>(words);
}

constexpr uint64_t kIsInCollective = 1;
constexpr uint64_t kIsRegistered = 2;

// Never zero, as no type is. No buffer holds 2^56 elements.
uint64_t HeaderOf(const Transfer& transfer, uint64_t flags) {
  return transfer.signature.count << 8 |
         static_cast<uint64_t>(transfer.signature.type) << 2 | flags;
}

// It shows a flag only where the two sides differ in it.
Signature SignatureOfHeader(uint64_t header, uint64_t other) {
  const uint64_t flags = header & ~other;
  return {.count = header >> 8,
          .operation = (flags & kIsInCollective) != 0 ? Operation::kAllToAllV
                                                      : Operation::kTransfer,
          .type = static_cast<ElementType>(header >> 2 & 0x3f),
          .send = (flags & kIsRegistered) != 0 ? Placement::RegisteredByGraph()
                                               : Placement{}};
}

// `records` is by rank, and not all of them agree.
absl::Status DescribeDisagreement(const RecordTable& table,
                                  absl::Span<const CallRecord> records) {
  const CallRecord& first = records[0];
  const uint64_t num_common = std::min<uint64_t>(
      table.num_shown,
      std::ranges::min(records, {}, &CallRecord::num_calls).num_calls);
  std::vector<Signature> calls(records.size());
  for (uint64_t index = 0; index < num_common; ++index) {
    for (int rank = 0; rank < table.num_ranks; ++rank) {
      const CallRecord& record = table.At(first.number, rank);
      calls[rank] =
          Snapshot(reinterpret_cast<const Signature*>(&record + 1)[index]);
    }
    if (std::ranges::count(calls, calls[0]) != std::ssize(calls))
      return MismatchError(first.sequence + index, calls);
  }
  std::vector<std::string> sides;
  for (const CallRecord& record : records) {
    sides.push_back(absl::StrCat(record.num_calls, " of them, with the digest ",
                                 absl::Hex(record.digest)));
  }
  return DisagreementError(
      absl::StrCat("which calls are in the group of collective ",
                   first.sequence),
      sides);
}

}  // namespace

size_t CallChecker::SharedTableSize(int num_ranks) {
  return SizeOfTable(TableOf(nullptr, num_ranks, 2));
}

absl::StatusOr<std::unique_ptr<CallChecker>> CallChecker::Create(
    cuda::Device& device, int rank, int num_ranks, const MachineState& machine,
    bool spans_machines, const LaunchCounters* counters) {
  std::unique_ptr<CallChecker> checker(new CallChecker(device, rank));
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
  RecordTable table = TableOf(nullptr, num_ranks, 1);
  COTERIE_ASSIGN_OR_RETURN(checker->private_table_,
                           cuda::TakePinnedCell(device, SizeOfTable(table)));
  table.data = static_cast<std::byte*>(checker->private_table_.get());
  std::memset(table.data, 0, SizeOfTable(table));
  checker->host_table_ = checker->device_table_ = table;
  return checker;
}

absl::Status CallChecker::PostCollectives(
    Comm& comm, absl::Span<const Signature> calls, uint64_t thunk_tag,
    cuda::StartMark start, CUstream stream, Checks& checks) const {
  Digest digest;
  for (const Signature& call : calls) {
    for (const uint64_t word : std::bit_cast<SignatureWords>(call).at)
      digest.Add(word);
  }
  checks.table = device_table_;
  checks.digest = digest.value();
  PostCallsParams params = {start,         counters_,    device_table_, rank_,
                            checks.digest, calls.size(), thunk_tag};
  std::ranges::copy(calls.subspan(0, CallRecord::kMostShown), params.shown);
  COTERIE_RETURN_IF_ERROR(post_calls_.Launch(params, 1, stream));
  if (private_table_ == nullptr) return absl::OkStatus();
  return comm.Group(
      "comparing calls", [&](const Library& library, ncclComm_t handle) {
        return library.ncclAllGather(
            &device_table_.At(0, rank_), device_table_.data,
            device_table_.record_size(), ncclUint8, handle, stream);
      });
}

absl::Status CallChecker::PostTransfers(const cuda::Work& work,
                                        bool are_registered,
                                        cuda::StartMark start, CUstream stream,
                                        Checks& checks) {
  const auto transfers_of = [&](const Collective& call) {
    return Shape(call, work.lists, rank_, host_table_.num_ranks).transfers();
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

// It waits for all ranks to post, so that the minority takes the blame.
absl::Status CallChecker::FindMismatchedCollective(
    const ThunkNames& thunk_names) const {
  const CallRecord own = std::ranges::max(Snapshot(host_table_.At(0, rank_)),
                                          Snapshot(host_table_.At(1, rank_)),
                                          {}, &CallRecord::number);
  const auto record_of = [&](int rank) {
    return Snapshot(host_table_.At(own.number, rank));
  };
  bool all_agree = true;
  for (int rank = 0; rank < host_table_.num_ranks; ++rank) {
    const CallRecord record = record_of(rank);
    if (record.number != own.number ||
        record.stamp != record.number + record.digest) {
      return absl::OkStatus();
    }
    all_agree = all_agree && record.digest == own.digest;
  }
  if (all_agree) return absl::OkStatus();
  std::vector<CallRecord> records;
  records.reserve(host_table_.num_ranks);
  for (int rank = 0; rank < host_table_.num_ranks; ++rank)
    records.push_back(record_of(rank));
  return thunk_names.Annotate(DescribeDisagreement(host_table_, records),
                              own.thunk_tag);
}

}  // namespace coterie::nccl
