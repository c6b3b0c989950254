// Checks the all-reduce that is fused with an RMSNorm, and appends it to the
// batch.
#include <cstddef>
#include <cstdint>

#include "runtime/base/refuse.h"
#include "runtime/base/status_macros.h"
#include "runtime/collective/batch_builder.h"
#include "runtime/collective/norm_checks.h"

namespace coterie {
namespace {

// One of the call's buffers, and the elements that the call uses of it.
struct NormBuffer {
  bool Overlaps(const NormBuffer& other) const {
    return Overlap(buffer.start(), elements.bytes(), other.buffer.start(),
                   other.elements.bytes());
  }

  Field field;
  Buffer buffer;
  Elements elements;
};

// An output may replace an input of rows only if it has the same rows, since
// different threads work on different rows.
absl::Status CheckApartOrInPlace(const NormBuffer& rows,
                                 const NormBuffer& output) {
  if (!output.Overlaps(rows)) return absl::OkStatus();
  if (output.elements.type != rows.elements.type) {
    return Refuse(output.field.name, " overlaps ", rows.field.name,
                  ", and 8-bit floats cannot be written in place");
  }
  return CheckDisjointOrInPlace(rows.field, rows.buffer.start(), output.field,
                                output.buffer.start(), rows.elements.bytes());
}

absl::Status CheckApart(const NormBuffer& a, const NormBuffer& b) {
  return a.Overlaps(b) ? Refuse(a.field.name, " overlaps ", b.field.name)
                       : absl::OkStatus();
}

absl::Status CheckNormBuffers(const AllReduceRmsNormCall& call, Elements rows) {
  const bool is_scaled = call.output_scale != nullptr;
  const NormBuffer send = {kSend, call.send, rows};
  const NormBuffer residual = {
      {"residual"},
      call.residual,
      {rows.type, call.residual.data != nullptr ? rows.count : 0}};
  const NormBuffer weight = {
      {"weight"}, call.weight, {rows.type, call.hidden_size}};
  const NormBuffer scale = {
      {"output_scale"},
      {call.output_scale, sizeof(float)},
      {static_cast<int32_t>(ElementType::kF32), is_scaled ? 1U : 0U}};
  const NormBuffer normed = {
      {"normed"},
      call.normed,
      {is_scaled ? static_cast<int32_t>(ElementType::kF8E4M3FN) : rows.type,
       rows.count}};
  const NormBuffer residual_out = {{"residual_out"}, call.residual_out, rows};

  for (const NormBuffer* each :
       {&send, &residual, &weight, &scale, &normed, &residual_out}) {
    COTERIE_RETURN_IF_ERROR(
        CheckBuffer(each->field, each->buffer, each->elements));
  }
  COTERIE_RETURN_IF_ERROR(CheckApart(normed, residual_out));
  for (const NormBuffer* output : {&normed, &residual_out}) {
    COTERIE_RETURN_IF_ERROR(CheckApartOrInPlace(send, *output));
    COTERIE_RETURN_IF_ERROR(CheckApartOrInPlace(residual, *output));
    COTERIE_RETURN_IF_ERROR(CheckApart(*output, weight));
    COTERIE_RETURN_IF_ERROR(CheckApart(*output, scale));
  }
  return absl::OkStatus();
}

}  // namespace

absl::Status BatchBuilder::Add(const AllReduceRmsNormCall& call) {
  Elements rows = {call.type, 0};
  COTERIE_RETURN_IF_ERROR(CheckElements(rows));
  COTERIE_RETURN_IF_ERROR(CheckNormNumbers(
      rows.element_type(), call.hidden_size, call.eps, call.weight_bias));
  const size_t row_size = call.hidden_size * SizeOf(rows.element_type());
  if (call.num_tokens > PTRDIFF_MAX / row_size) {
    return Refuse("num_tokens is ", call.num_tokens,
                  ", which overflows as a size in bytes");
  }
  if (call.residual.data == nullptr && call.residual.size != 0)
    return Refuse("residual.data is null, but its size is not 0");
  rows.count = call.num_tokens * call.hidden_size;
  if (rows.count != 0) COTERIE_RETURN_IF_ERROR(CheckNormBuffers(call, rows));

  AddCollective(Operation::kAllReduceRmsNorm, rows, call.send.start(),
                call.residual_out.start(), /*reduction=*/0,
                static_cast<int32_t>(call.hidden_size));
  batch_.collectives.back().first_entry = batch_.lists.norms.size();
  batch_.lists.norms.push_back(
      {.residual = call.residual.start(),
       .weight = call.weight.start(),
       .output_scale = call.output_scale,
       .residual_out = call.residual_out.start(),
       .normed = call.normed.start(),
       .hidden_size = static_cast<uint32_t>(call.hidden_size),
       .row_size = static_cast<uint32_t>(row_size),
       .eps = call.eps,
       .weight_bias = call.weight_bias});
  return absl::OkStatus();
}

}  // namespace coterie
