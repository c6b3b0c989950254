// Finds buffers that overlap between the calls of a group.
#include "runtime/collective/group_checks.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "runtime/collective/call_errors.h"
#include "runtime/collective/collective_view.h"

namespace coterie {
namespace {

// Lists the memory that each part of a batch (a collective, a transfer or a
// copy) reads and writes. Here an Extent's `field` does not name an argument:
// it holds the name and the number of the part that the extent belongs to.
class ExtentList {
 public:
  explicit ExtentList(UnsharedVector<Extent>& extents) : extents_(extents) {
    extents_.clear();
  }

  void BeginPart(const char* name) { part_ = {name, part_.index + 1}; }

  // Most of a collective's blocks repeat or adjoin the previous block, and are
  // merged with it.
  void Add(ByteSpan block, bool is_input) {
    if (block.size == 0) return;
    if (!extents_.empty() && extents_.back().field.index == part_.index &&
        extents_.back().field.is_input == is_input) {
      Extent& last = extents_.back();
      if (block.data == last.data && block.size == last.size) return;
      if (block.data == last.data + last.size) {
        last.size += block.size;
        return;
      }
    }
    extents_.push_back(
        {{part_.name, part_.index, is_input}, block.data, block.size});
  }

  void Add(const Transfer& transfer) {
    Add({transfer.data, transfer.signature.bytes()}, transfer.is_send);
  }

 private:
  UnsharedVector<Extent>& extents_;
  Field part_ = {""};
};

void ListExtents(const Batch& batch, int rank, int num_ranks,
                 UnsharedVector<Extent>& extents) {
  ExtentList list(extents);
  for (const Collective& call : batch.collectives) {
    const CollectiveView view(call, &batch.lists, rank, num_ranks);
    list.BeginPart(NameOf(view.operation()));
    for (int peer = 0; peer < num_ranks; ++peer)
      list.Add(view.To(peer), /*is_input=*/true);
    for (int peer = 0; peer < num_ranks; ++peer)
      list.Add(view.From(peer), /*is_input=*/false);
    for (const Transfer& transfer : view.transfers()) list.Add(transfer);
    for (const ByteSpan input : view.FurtherInputs())
      list.Add(input, /*is_input=*/true);
    list.Add(view.FurtherOutput(), /*is_input=*/false);
  }
  for (const Transfer& transfer : batch.transfers) {
    list.BeginPart(transfer.is_send ? "send" : "receive");
    list.Add(transfer);
  }
  for (const OneSided& call : batch.one_sided) {
    list.BeginPart(NameOf(call.kind));
    if (call.kind == OneSided::Kind::kPut)
      list.Add({const_cast<std::byte*>(call.from), call.size},
               /*is_input=*/true);
    list.Add({call.to, call.size}, /*is_input=*/false);
  }
  for (const LocalCopy& copy : batch.copies) {
    // An in-place permute with no source sends its buffer and then zeroes it.
    // That overlap is within one call, and so is allowed.
    const auto sends_it = [&](const Transfer& transfer) {
      return transfer.is_send && transfer.data == copy.to;
    };
    if (copy.from == nullptr && std::ranges::any_of(batch.transfers, sends_it))
      continue;
    list.BeginPart("copy within the rank");
    if (copy.from != nullptr)
      list.Add({const_cast<std::byte*>(copy.from), copy.size}, true);
    list.Add({copy.to, copy.size}, /*is_input=*/false);
  }
}

// Among the extents added so far, tracks the extent that ends last (`first_`),
// and the extent that ends last among all other parts of the batch (`second_`).
// A part may overlap itself, so a search may have to skip `first_`.
class FurthestExtents {
 public:
  void Add(const Extent& extent) {
    if (first_ == nullptr || extent.end() > first_->end()) {
      if (first_ != nullptr && !IsSamePart(*first_, extent)) second_ = first_;
      first_ = &extent;
    } else if (!IsSamePart(*first_, extent) &&
               (second_ == nullptr || extent.end() > second_->end())) {
      second_ = &extent;
    }
  }

  // Returns an extent of another part that overlaps `extent`, or null. `extent`
  // must not begin before any extent that was added.
  const Extent* FindOverlap(const Extent& extent) const {
    const Extent* other =
        first_ != nullptr && IsSamePart(*first_, extent) ? second_ : first_;
    return other != nullptr && other->end() > extent.begin() ? other : nullptr;
  }

 private:
  static bool IsSamePart(const Extent& a, const Extent& b) {
    return a.field.index == b.field.index;
  }

  const Extent* first_ = nullptr;
  const Extent* second_ = nullptr;
};

// Whether the batch is just a few sends and receives, with no overlap between a
// send and a receive. An exchange with a rank's neighbours is the commonest
// group, and comparing each pair costs less than listing and sorting them.
bool IsSmallExchangeWithoutOverlap(const Batch& batch) {
  if (!batch.collectives.empty() || !batch.copies.empty() ||
      !batch.one_sided.empty() || batch.transfers.size() > Batch::kUsualSize)
    return false;
  for (const Transfer& send : batch.transfers) {
    if (!send.is_send) continue;
    for (const Transfer& receive : batch.transfers) {
      if (!receive.is_send && Overlap(send.data, send.signature.bytes(),
                                      receive.data, receive.signature.bytes()))
        return false;
    }
  }
  return true;
}

}  // namespace

absl::Status CheckCallsAreIndependent(const Batch& batch, int rank,
                                      int num_ranks,
                                      UnsharedVector<Extent>& scratch) {
  if (IsSmallExchangeWithoutOverlap(batch)) return absl::OkStatus();
  if (batch.collectives.size() + batch.transfers.size() + batch.copies.size() +
          batch.one_sided.size() <
      2)
    return absl::OkStatus();
  ListExtents(batch, rank, num_ranks, scratch);
  std::ranges::sort(scratch, {}, &Extent::begin);
  FurthestExtents inputs;
  FurthestExtents outputs;
  for (const Extent& extent : scratch) {
    const bool is_input = extent.field.is_input;
    if (const Extent* other =
            (is_input ? outputs : inputs).FindOverlap(extent)) {
      return absl::InvalidArgumentError(absl::StrCat(
          "the input of the group's ", (is_input ? extent : *other).field.name,
          " overlaps the output of its ",
          (is_input ? *other : extent).field.name,
          "; a group's calls may run in any order, so give them separate "
          "buffers or separate groups"));
    }
    (is_input ? inputs : outputs).Add(extent);
  }
  return absl::OkStatus();
}

}  // namespace coterie
