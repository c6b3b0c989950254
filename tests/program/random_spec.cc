#include "tests/program/random_spec.h"

#include <algorithm>
#include <map>
#include <random>
#include <utility>
#include <vector>

#include "tests/program/interpreter.h"

namespace coterie::test {
namespace {

constexpr uint32_t kNumDataAllocations = 3;
constexpr uint64_t kAllocationSize = 16 << 10;

bool Conflict(const Coterie_BufferUse& a, const Coterie_BufferUse& b) {
  return (a.is_written || b.is_written) &&
         a.slice.allocation == b.slice.allocation &&
         std::max(a.slice.offset, b.slice.offset) <
             std::min(a.slice.offset + a.slice.size,
                      b.slice.offset + b.slice.size);
}

class Generator {
 public:
  explicit Generator(const Recipe& recipe)
      : recipe_(recipe), random_(recipe.seed) {}

  RandomSpec Generate() {
    do {
      spec_.num_replicas = 1 + Below(recipe_.num_devices);
    } while (recipe_.num_devices % spec_.num_replicas != 0);
    spec_.num_partitions = recipe_.num_devices / spec_.num_replicas;
    for (const uint32_t id : Shuffled(recipe_.num_devices))
      spec_.devices.push_back(id);
    spec_.sizes.assign(kNumDataAllocations + 1, kAllocationSize);
    spec_.groupings = {Everyone(), MakeGrouping(), MakeGrouping()};
    while (std::ssize(spec_.steps) < recipe_.num_steps) AddAnyStep();
    while (!in_flight_.empty()) AddDone();
    return {spec_, first_hazard_};
  }

 private:
  // Not the library's distributions, so that a seed means the same everywhere.
  uint32_t Below(size_t bound) { return random_() % bound; }

  std::vector<uint32_t> Shuffled(size_t size) {
    std::vector<uint32_t> ids;
    for (uint32_t id = 0; id < size; ++id)
      ids.insert(ids.begin() + Below(id + 1), id);
    return ids;
  }

  GroupingSpec MakeGrouping() {
    const uint32_t mode = Below(4);
    GroupingSpec groups = {.has_channel = mode != COTERIE_GROUP_CROSS_REPLICA};
    if (mode >= COTERIE_GROUP_CROSS_REPLICA_AND_PARTITION)
      groups.use_global_device_ids = mode == COTERIE_GROUP_FLATTENED;
    if (mode != COTERIE_GROUP_FLATTENED && Below(3) == 0) return groups;
    const size_t num_ids = mode == COTERIE_GROUP_FLATTENED ? recipe_.num_devices
                           : mode == COTERIE_GROUP_CROSS_PARTITION
                               ? spec_.num_partitions
                               : spec_.num_replicas;
    for (const uint32_t id : Shuffled(num_ids)) {
      if (groups.lists.empty() || Below(3) == 0) groups.lists.emplace_back();
      groups.lists.back().push_back(id);
    }
    return groups;
  }

  // A slice that the step's other operands do not mind.
  Coterie_Slice Place(size_t size, size_t alignment, bool is_written) {
    while (true) {
      const uint32_t allocation = Below(kNumDataAllocations);
      const Coterie_BufferUse use = {
          {allocation,
           allocation == 0 ? COTERIE_MEMORY_DEFAULT : COTERIE_MEMORY_COLLECTIVE,
           Below((kAllocationSize - size) / alignment + 1) * alignment, size},
          is_written};
      const auto conflicts = [&](const std::vector<Coterie_BufferUse>& others) {
        return std::ranges::any_of(others, [&](const Coterie_BufferUse& other) {
          return Conflict(use, other);
        });
      };
      if (conflicts(own_uses_)) continue;
      if (std::ranges::any_of(in_flight_, [&](const auto& start) {
            return conflicts(start.second);
          })) {
        if (!recipe_.may_have_hazards) continue;
        if (!first_hazard_.has_value()) first_hazard_ = spec_.steps.size();
      }
      return own_uses_.emplace_back(use).slice;
    }
  }

  void Add(Step step) {
    if (!step.operands.empty() && in_flight_.size() < 4 && Below(2) == 0) {
      step.is_asynchronous = true;
      in_flight_[num_starts_++] = own_uses_;
    }
    own_uses_.clear();
    spec_.steps.push_back(std::move(step));
  }

  void AddAnyStep() {
    const uint32_t choice = Below(10);
    if (choice < 2 && !in_flight_.empty()) return AddDone();
    if (choice == 2) {
      const size_t size = 1 + Below(600);
      return Add(CallOf("copy", {{Place(size, 1, false), false},
                                 {Place(size, 1, true), true}}));
    }
    if (choice != 3 || !recipe_.may_have_metadata) return AddCollective();
    Add({.kind = COTERIE_THUNK_METADATA,
         .parameters = {Words(0, Below(100), 10),
                        Words(1, Below(100), 10, COTERIE_MEMORY_COLLECTIVE)},
         .result = Words(kNumDataAllocations, 2 * Below(100),
                         6 + 4 * recipe_.num_devices)});
  }

  void AddDone() {
    Add(Done(
        in_flight_
            .extract(std::next(in_flight_.begin(), Below(in_flight_.size())))
            .key()));
  }

  void AddCollective() {
    Step step = {
        .kind = static_cast<Coterie_ThunkKind>(1 + Below(COTERIE_THUNK_SEND)),
        .grouping = static_cast<int32_t>(Below(spec_.groupings.size())),
        .use_symmetric_buffer = Below(3) == 0};
    const auto groups = PositionsOf(spec_, spec_.groupings[step.grouping]);
    const auto [smallest, largest] =
        std::ranges::minmax(groups, {}, &std::vector<size_t>::size);
    const bool reduces = step.kind == COTERIE_THUNK_ALL_REDUCE ||
                         step.kind == COTERIE_THUNK_REDUCE_SCATTER;
    if (reduces)
      step.reduction =
          static_cast<Coterie_Reduction>(Below(COTERIE_REDUCTION_AVERAGE));
    if (step.kind == COTERIE_THUNK_BROADCAST)
      step.root = Below(smallest.size());
    if (step.kind == COTERIE_THUNK_ALL_GATHER)
      step.p2p_memcpy_enabled = Below(3) == 0;
    if (step.kind >= COTERIE_THUNK_PERMUTE) ChoosePairs(step, smallest.size());
    for (size_t left = 1 + Below(3); left > 0; --left) {
      // Integers reduce alike in any order. Any type but bool takes any bytes.
      const auto type = static_cast<Coterie_ElementType>(
          COTERIE_TYPE_S8 +
          Below((reduces ? COTERIE_TYPE_U64 : COTERIE_TYPE_C128) -
                COTERIE_TYPE_BOOL));
      step.operands.push_back({.count = Below(128 / TypeOf(type).size() + 1),
                               .element_type = type});
    }
    PlaceOperands(step, largest.size());
    Add(step);
    if (step.kind != COTERIE_THUNK_SEND) return;
    step.kind = COTERIE_THUNK_RECV;
    PlaceOperands(step, largest.size());
    Add(step);
  }

  void ChoosePairs(Step& step, size_t num_ranks) {
    const std::vector<uint32_t> order = Shuffled(num_ranks);
    for (size_t i = 0; i < num_ranks; ++i) {
      // A send comes from earlier in the order, so there is no cycle.
      const size_t num_choices =
          step.kind == COTERIE_THUNK_SEND ? i : num_ranks;
      if (num_choices == 0 || Below(4) == 0) continue;
      step.sources.push_back(order[Below(num_choices)]);
      step.targets.push_back(order[i]);
    }
  }

  void PlaceOperands(Step& step, size_t num_ranks) {
    for (Coterie_Operand& operand : step.operands) {
      const ElementType& type = TypeOf(operand.element_type);
      const auto place = [&](Coterie_ThunkKind with_all_blocks,
                             bool is_written) {
        const bool has_all = step.kind == with_all_blocks ||
                             step.kind == COTERIE_THUNK_ALL_TO_ALL;
        return Place(operand.count * type.size() * (has_all ? num_ranks : 1),
                     type.scalar_size, is_written);
      };
      if (step.kind != COTERIE_THUNK_SEND)
        operand.destination = place(COTERIE_THUNK_ALL_GATHER, true);
      if (step.kind <= COTERIE_THUNK_BROADCAST && Below(3) == 0) {
        operand.source = operand.destination;
      } else if (step.kind != COTERIE_THUNK_RECV) {
        operand.source = place(COTERIE_THUNK_REDUCE_SCATTER, false);
      }
    }
  }

  const Recipe recipe_;
  std::mt19937_64 random_;
  ProgramSpec spec_;
  std::vector<Coterie_BufferUse> own_uses_;
  std::map<uint64_t, std::vector<Coterie_BufferUse>> in_flight_;
  uint64_t num_starts_ = 0;
  std::optional<size_t> first_hazard_;
};

}  // namespace

RandomSpec MakeRandomSpec(const Recipe& recipe) {
  return Generator(recipe).Generate();
}

}  // namespace coterie::test
