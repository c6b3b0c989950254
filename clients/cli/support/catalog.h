// The operations, element types and reductions that can be benchmarked.
#ifndef COTERIE_CLIENTS_CLI_SUPPORT_CATALOG_H_
#define COTERIE_CLIENTS_CLI_SUPPORT_CATALOG_H_

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

#include "clients/cli/support/values.h"
#include "coterie/coterie.h"

namespace coterie::cli {

struct Operation {
  enum Id : uint8_t {
    kAllReduce,
    kBroadcast,
    kReduceScatter,
    kAllGather,
    kAllToAll,
    kPermute,
    kSendRecv,
    kReduce,
    kBarrier,
    kAllGatherV,
    kReduceScatterV,
    kAllToAllV,
    kGather,
    kScatter,
    kPutSignal
  };

  Id id;
  Name name;
  bool reduces = false;
  bool scatters = false;  // The input has a block for each rank.
  bool gathers = false;   // The output has a block from each rank.
  bool works_in_place = false;
  bool is_uneven = false;
};

inline constexpr auto kOperations = std::to_array<Operation>({
    {.id = Operation::kAllReduce,
     .name = {"all_reduce"},
     .reduces = true,
     .works_in_place = true},
    {.id = Operation::kBroadcast,
     .name = {"broadcast", "bcast"},
     .works_in_place = true},
    {.id = Operation::kReduceScatter,
     .name = {"reduce_scatter"},
     .reduces = true,
     .scatters = true,
     .works_in_place = true},
    {.id = Operation::kAllGather,
     .name = {"all_gather"},
     .gathers = true,
     .works_in_place = true},
    {.id = Operation::kAllToAll,
     .name = {"all_to_all"},
     .scatters = true,
     .gathers = true},
    {.id = Operation::kPermute, .name = {"permute", "collectivepermute"}},
    {.id = Operation::kSendRecv, .name = {"send_recv"}},
    {.id = Operation::kReduce,
     .name = {"reduce"},
     .reduces = true,
     .works_in_place = true},
    {.id = Operation::kBarrier, .name = {"barrier"}},
    {.id = Operation::kAllGatherV,
     .name = {"all_gather_v"},
     .gathers = true,
     .works_in_place = true,
     .is_uneven = true},
    {.id = Operation::kReduceScatterV,
     .name = {"reduce_scatter_v"},
     .reduces = true,
     .scatters = true,
     .works_in_place = true,
     .is_uneven = true},
    {.id = Operation::kAllToAllV,
     .name = {"all_to_all_v"},
     .scatters = true,
     .gathers = true,
     .is_uneven = true},
    {.id = Operation::kGather,
     .name = {"gather"},
     .gathers = true,
     .works_in_place = true},
    {.id = Operation::kScatter,
     .name = {"scatter"},
     .scatters = true,
     .works_in_place = true},
});

// Only `coterie bench` has it, and only by name. It needs symmetric memory,
// which not every clique can have.
inline constexpr Operation kPutWithSignal = {.id = Operation::kPutSignal,
                                             .name = {"put_signal"}};

struct ElementType {
  enum Kind : uint8_t { kBool, kSigned, kUnsigned, kFloat, kComplex };

  Coterie_ElementType id;
  Name name;
  Kind kind;
  size_t size;
  // Both this type and a double hold every whole number up to 2^digits. For a
  // float, `digits` is the width of the significand.
  int digits;
};

inline constexpr auto kElementTypes = std::to_array<ElementType>({
    {COTERIE_TYPE_BOOL, {"bool", "pred"}, ElementType::kBool, 1, 0},
    {COTERIE_TYPE_S8, {"s8", "i8 int8"}, ElementType::kSigned, 1, 6},
    {COTERIE_TYPE_S16, {"s16", "i16 int16"}, ElementType::kSigned, 2, 14},
    {COTERIE_TYPE_S32, {"s32", "i32 int32 int"}, ElementType::kSigned, 4, 30},
    {COTERIE_TYPE_S64, {"s64", "i64 int64"}, ElementType::kSigned, 8, 53},
    {COTERIE_TYPE_U8, {"u8", "uint8"}, ElementType::kUnsigned, 1, 7},
    {COTERIE_TYPE_U16, {"u16", "uint16"}, ElementType::kUnsigned, 2, 15},
    {COTERIE_TYPE_U32, {"u32", "uint32"}, ElementType::kUnsigned, 4, 31},
    {COTERIE_TYPE_U64, {"u64", "uint64"}, ElementType::kUnsigned, 8, 53},
    {COTERIE_TYPE_F8E4M3FN,
     {"f8e4m3fn", "f8e4m3 fp8e4m3 float8e4m3fn e4m3"},
     ElementType::kFloat,
     1,
     4},
    {COTERIE_TYPE_F8E5M2,
     {"f8e5m2", "fp8e5m2 float8e5m2 e5m2"},
     ElementType::kFloat,
     1,
     3},
    {COTERIE_TYPE_F16,
     {"f16", "fp16 float16 half"},
     ElementType::kFloat,
     2,
     11},
    {COTERIE_TYPE_BF16, {"bf16", "bfloat16"}, ElementType::kFloat, 2, 8},
    {COTERIE_TYPE_F32,
     {"f32", "fp32 float32 float"},
     ElementType::kFloat,
     4,
     24},
    {COTERIE_TYPE_F64,
     {"f64", "fp64 float64 double"},
     ElementType::kFloat,
     8,
     53},
    {COTERIE_TYPE_C64, {"c64", "complex64"}, ElementType::kComplex, 8, 24},
    {COTERIE_TYPE_C128, {"c128", "complex128"}, ElementType::kComplex, 16, 53},
});

// `id` must be in the table.
inline const ElementType& TypeWithId(Coterie_ElementType id) {
  return *std::ranges::find(kElementTypes, id, &ElementType::id);
}

struct Reduction {
  Coterie_Reduction id;
  Name name;
};

inline constexpr auto kReductions = std::to_array<Reduction>({
    {COTERIE_REDUCTION_SUM, {"sum", "add"}},
    {COTERIE_REDUCTION_PRODUCT, {"product", "prod mul"}},
    {COTERIE_REDUCTION_MIN, {"min", "minimum"}},
    {COTERIE_REDUCTION_MAX, {"max", "maximum"}},
    {COTERIE_REDUCTION_AVERAGE, {"average", "avg mean"}},
    {COTERIE_REDUCTION_AND, {"and", "band"}},
    {COTERIE_REDUCTION_OR, {"or", "bor"}},
    {COTERIE_REDUCTION_XOR, {"xor", "bxor"}},
});

inline bool IsBitwise(Coterie_Reduction reduction) {
  return reduction == COTERIE_REDUCTION_AND ||
         reduction == COTERIE_REDUCTION_OR ||
         reduction == COTERIE_REDUCTION_XOR;
}

inline bool HasMeaning(const ElementType& type, const Reduction& reduction) {
  if (IsBitwise(reduction.id))
    return type.kind != ElementType::kFloat &&
           type.kind != ElementType::kComplex;
  switch (reduction.id) {
    case COTERIE_REDUCTION_MIN:
    case COTERIE_REDUCTION_MAX:
      return type.kind != ElementType::kComplex;
    case COTERIE_REDUCTION_AVERAGE:
      return type.kind != ElementType::kBool;
    default:
      return true;
  }
}

// Whether `reported`, which is a communicator's `last_algorithm`, is the
// algorithm that the option `algorithm` calls `name`. So "peer/packets" is
// "packets", and "nccl/native" is "nccl".
inline bool IsAlgorithm(std::string_view reported, std::string_view name) {
  const size_t slash = reported.find('/');
  return reported.substr(0, slash) == name ||
         reported.substr(slash + 1) == name;
}

}  // namespace coterie::cli

#endif  // COTERIE_CLIENTS_CLI_SUPPORT_CATALOG_H_
