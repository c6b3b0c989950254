#include "tests/conformance/call_lists.h"

#include <algorithm>
#include <array>

#include "coterie/coterie.h"
#include "tests/support/element_type.h"

namespace coterie::test {
namespace {

constexpr size_t kKiB = 1024;
constexpr size_t kMiB = 1024 * kKiB;

// One type of each size.
constexpr std::array<Coterie_ElementType, 5> kSampleTypes = {
    COTERIE_TYPE_U8, COTERIE_TYPE_BF16, COTERIE_TYPE_F32, COTERIE_TYPE_S64,
    COTERIE_TYPE_C128};

int MostBlocks(const Rank& rank, Operation operation) {
  return std::max(SendBlocks(operation, rank.size()),
                  RecvBlocks(operation, rank.size()));
}

// The size of a block that takes the target several chunks or rounds.
size_t SeveralChunks(const Rank& rank, Operation operation) {
  if (rank.target().on_real_gpu()) {
    return std::min(40 * kMiB, 80 * kMiB / MostBlocks(rank, operation));
  }
  // An all-reduce on `host` gives each rank a chunk of its own to reduce.
  const bool is_sliced =
      operation == Operation::kAllReduce && !rank.target().on_gpu();
  return 520 * kKiB * (is_sliced ? rank.size() : 1);
}

}  // namespace

std::vector<Call> EveryReduction(const std::vector<Operation>& operations) {
  std::vector<Call> calls;
  int turn = 0;
  for (const Operation operation : operations) {
    if (!Reduces(operation)) continue;
    for (const ElementType& type : AllTypes()) {
      for (const Coterie_Reduction reduction : kArithmeticReductions) {
        if (!type.Has(reduction)) continue;
        calls.push_back({operation, type.id, reduction, kAwkwardCount});
      }
    }
    // All types share one code for these, so bool and the integers take turns.
    for (const Coterie_Reduction reduction : kBitwiseReductions) {
      const Coterie_ElementType type =
          COTERIE_TYPE_BOOL + 2 * turn++ % COTERIE_TYPE_U64;
      calls.push_back({operation, type, reduction, kAwkwardCount});
    }
  }
  return calls;
}

std::vector<Call> AroundPowersOfTwo(const Rank& rank,
                                    const std::vector<Operation>& operations) {
  const size_t largest_buffer =
      rank.target().on_real_gpu() ? 4 * kMiB : 512 * kKiB;
  std::vector<Call> calls;
  for (const Operation operation : operations) {
    for (size_t size = 2, step = 0;
         size * MostBlocks(rank, operation) <= largest_buffer;
         size *= 2, ++step) {
      const Coterie_ElementType type = kSampleTypes[step % kSampleTypes.size()];
      const size_t count = std::max<size_t>(size / TypeOf(type).size(), 2);
      for (const size_t nearby : {count - 1, count, count + 1}) {
        calls.push_back({.operation = operation,
                         .type = type,
                         .count = nearby,
                         .root = static_cast<int>(nearby % rank.size())});
      }
    }
  }
  return calls;
}

std::vector<Call> EveryPlacement(const Rank& rank,
                                 const std::vector<Operation>& operations) {
  std::vector<Call> calls;
  for (const Operation operation : operations) {
    for (const Coterie_ElementType type : kSampleTypes) {
      for (const size_t size : {size_t{100}, 70 * kKiB}) {
        Call call = {.operation = operation,
                     .type = type,
                     .count = size / TypeOf(type).size() + 1,
                     .root = rank.size() - 1,
                     .misaligned = true};
        calls.push_back(call);
        if (!CanRunInPlace(operation)) continue;
        call.in_place = true;
        calls.push_back(call);
        call.misaligned = false;
        calls.push_back(call);
      }
    }
  }
  return calls;
}

Call LargeCall(const Rank& rank, Operation operation) {
  return {.operation = operation,
          .count = SeveralChunks(rank, operation) / sizeof(float) + 3,
          .root = rank.size() / 2};
}

std::vector<Call> EveryMove(const Rank& rank,
                            const std::vector<Operation>& operations) {
  std::vector<Call> calls;
  for (const Operation operation : operations) {
    if (Reduces(operation) || operation == Operation::kBarrier) continue;
    for (const ElementType& type : AllTypes()) {
      // The types that are only moved share their code, and take turns.
      if (type.kind == ElementType::kMovedOnly &&
          (type.id + static_cast<int>(operation)) % 4 != 0)
        continue;
      calls.push_back({.operation = operation,
                       .type = type.id,
                       .count = kAwkwardCount,
                       .root = type.id % rank.size()});
    }
  }
  return calls;
}

}  // namespace coterie::test
