#include "tests/support/checked_call.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <exception>
#include <functional>
#include <ios>
#include <stdexcept>

#include "tests/support/inputs.h"
#include "tests/support/require.h"

namespace coterie::test {
namespace {

// NCCL's own reductions follow their own order and NaN rules.
bool NcclMayReduce(const Target& target, const Call& call) {
  return Reduces(call.operation) && target.may_use_nccl() &&
         !target.reproducible;
}

Inputs BlockOfInputs(const Rank& rank, const Call& call, uint64_t seed,
                     int block, size_t count) {
  return {.type = call.type,
          .count = count,
          .seed = Hash(seed, block),
          .num_ranks = rank.size(),
          .reduction = call.reduction,
          .any_order = call.any_order || NcclMayReduce(rank.target(), call)};
}

Bytes Concatenate(int num_blocks, const std::function<Bytes(int)>& block) {
  Bytes whole = block(0);
  whole.reserve(whole.size() * num_blocks);
  for (int i = 1; i < num_blocks; ++i) {
    const Bytes part = block(i);
    whole.insert(whole.end(), part.begin(), part.end());
  }
  return whole;
}

Bytes InputOf(const Rank& rank, const Call& call, uint64_t seed) {
  return Concatenate(SendBlocks(call.operation, rank.size()), [&](int block) {
    return BlockOfInputs(rank, call, seed, block,
                         call.SendCount(rank.index(), block))
        .Of(rank.index());
  });
}

Bytes OutputOf(const Rank& rank, const Call& call, uint64_t seed) {
  // The block of each rank's input that is meant for this rank.
  const auto ours = [&](int from) {
    return BlockOfInputs(rank, call, seed,
                         rank.index() % SendBlocks(call.operation, rank.size()),
                         call.RecvCount(rank.index(), from));
  };
  if (Reduces(call.operation)) return ours(0).Reduced();
  if (RecvBlocks(call.operation, rank.size()) > 1)
    return Concatenate(rank.size(),
                       [&](int from) { return ours(from).Of(from); });
  return ours(0).Of(call.operation == Operation::kBroadcast ||
                            call.operation == Operation::kScatter
                        ? call.root
                        : (rank.index() + rank.size() - 1) % rank.size());
}

Bytes Overlay(Bytes whole, const Bytes& part, size_t offset) {
  std::ranges::copy(part, whole.data() + offset);
  return whole;
}

}  // namespace

CheckedCall::CheckedCall(Rank& rank, const Call& call)
    : rank_(&rank), call_(call) {
  const ElementType& type = TypeOf(call.type);
  const size_t block_size = call.count * type.size();
  send_size_ = block_size * SendBlocks(call.operation, rank.size());
  recv_size_ = block_size * RecvBlocks(call.operation, rank.size());
  for (int block = 0; call.in_place && block < rank.index(); ++block) {
    if (send_size_ < recv_size_)
      send_offset_ += call.RecvCount(rank.index(), block) * type.size();
    if (recv_size_ < send_size_)
      recv_offset_ += call.SendCount(rank.index(), block) * type.size();
  }
  MakeData();
  // Rank 0's input stays aligned, so a choice made by alignment would split the
  // ranks. Symmetric buffers must have one offset on all of them.
  const size_t skew = rank.arena_is_symmetric() ? 1 : rank.index();
  for (const Bytes& contents : initial_contents_) {
    const size_t scalars = skew + 3 * buffers_.size();
    buffers_.emplace_back(rank, contents,
                          call.misaligned ? scalars * type.scalar_size : 0);
  }
}

// A buffer has one size on all ranks, so that symmetric ones line up. What an
// uneven call does not fill must stay as it is.
void CheckedCall::MakeData() {
  constexpr uint8_t kFiller = 0x3c;
  const uint64_t seed = rank_->NextSeed();
  const Bytes input = InputOf(*rank_, call_, seed);
  const Bytes output = OutputOf(*rank_, call_, seed);
  initial_contents_.clear();
  if (call_.in_place) {
    initial_contents_.push_back(
        Overlay(Overlay(Bytes(std::max(send_size_, recv_size_), kFiller),
                        Poison(output), recv_offset_),
                input, send_offset_));
  } else {
    initial_contents_.push_back(Overlay(Bytes(send_size_, kFiller), input, 0));
    initial_contents_.push_back(
        Overlay(Bytes(recv_size_, kFiller), Poison(output), 0));
  }
  expected_ = Overlay(initial_contents_.back(), output, recv_offset_);
  output_size_ = output.size();
}

void CheckedCall::Refill() {
  MakeData();
  for (size_t i = 0; i < buffers_.size(); ++i) {
    buffers_[i].Write(initial_contents_[i]);
  }
}

void CheckedCall::Launch(Coterie_Launch launch) const {
  Submit(*rank_, call_, {buffers_.front().data() + send_offset_, send_size_},
         {buffers_.back().data() + recv_offset_, recv_size_}, launch);
}

client::Event CheckedCall::LaunchWithEvent(Coterie_Launch launch) const {
  Coterie_Event* event = nullptr;
  launch.event = &event;
  Launch(launch);
  return client::Event(event);
}

void CheckedCall::Verify() const {
  VerifyAround([&] {
    client::Clique_CheckHealth({.clique = rank_->clique()});
    VerifyOutput(/*allows_poison=*/false);
  });
}

void CheckedCall::VerifyRightOrPoisoned() const {
  VerifyAround([&] { VerifyOutput(/*allows_poison=*/true); });
}

void CheckedCall::VerifyPoisoned() const {
  VerifyAround([&] {
    buffers_.back().RequireHolds(Overlay(
        initial_contents_.back(), Bytes(output_size_, 0xff), recv_offset_));
  });
}

void CheckedCall::VerifyAround(
    const std::function<void()>& verify_output) const {
  try {
    rank_->device().Synchronize();
    verify_output();
    if (!call_.in_place) buffers_.front().RequireHolds(initial_contents_[0]);
  } catch (const std::exception& failure) {
    throw std::runtime_error(Cat(call_.Describe(), " (last algorithm ",
                                 rank_->LastAlgorithm(),
                                 "): ", failure.what()));
  }
}

void CheckedCall::VerifyUntouched() const {
  for (size_t i = 0; i < buffers_.size(); ++i) {
    buffers_[i].RequireHolds(initial_contents_[i]);
  }
}

void CheckedCall::VerifyOutput(bool allows_poison) const {
  const Bytes actual = buffers_.back().Read();
  const ElementType& type = TypeOf(call_.type);
  const size_t num_scalars = actual.size() / type.scalar_size;
  // Skips from one differing scalar to the next.
  const auto next_difference = [&](size_t scalar) -> size_t {
    const size_t offset = scalar * type.scalar_size;
    const uint8_t* found =
        std::mismatch(actual.data() + offset, actual.data() + actual.size(),
                      expected_.data() + offset)
            .first;
    return (found - actual.data()) / type.scalar_size;
  };
  if (actual == expected_) return;
  for (size_t i = next_difference(0); i < num_scalars;
       i = next_difference(i + 1)) {
    const uint64_t got = type.Load(actual, i);
    const uint64_t wanted = type.Load(expected_, i);
    const bool is_output = i * type.scalar_size - recv_offset_ < output_size_;
    const bool is_poison =
        std::popcount(got) == static_cast<int>(8 * type.scalar_size);
    if (is_output && (Matches(got, wanted) || (allows_poison && is_poison)))
      continue;
    Fail(Cat("element ", i / type.scalars(), " has 0x", std::hex, got,
             ", expected 0x", wanted, "; before the call it had 0x",
             type.Load(initial_contents_.back(), i)));
  }
}

// Whether a scalar whose bits differ from the reference's is still right.
bool CheckedCall::Matches(uint64_t actual, uint64_t expected) const {
  const ElementType& type = TypeOf(call_.type);
  if (!Reduces(call_.operation) || !type.is_float()) return false;
  if (std::isnan(type.Decode(expected))) return std::isnan(type.Decode(actual));

  // NCCL multiplies each input by a rounded 1/N, and rounds again at each step.
  const auto num_ranks = static_cast<uint64_t>(rank_->size());
  return NcclMayReduce(rank_->target(), call_) &&
         call_.reduction == COTERIE_REDUCTION_AVERAGE &&
         !std::has_single_bit(num_ranks) &&
         std::max(actual, expected) - std::min(actual, expected) <=
             num_ranks + 1;
}

void Check(Rank& rank, const Call& call) {
  const CheckedCall checked(rank, call);
  checked.Launch();
  checked.Verify();
}

}  // namespace coterie::test
