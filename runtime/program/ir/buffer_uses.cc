// Collects the buffer uses of each kind of thunk.
#include "runtime/program/ir/buffer_uses.h"

#include "absl/strings/str_cat.h"

namespace coterie {

std::string BufferUse::FieldName() const {
  return list != nullptr ? absl::StrCat(list, "[", index, "].", field) : field;
}

std::vector<BufferUse> BufferUsesOf(const proto::Thunk& thunk) {
  std::vector<BufferUse> uses;
  for (int i = 0; i < thunk.collective().operands_size(); ++i) {
    const proto::Operand& operand = thunk.collective().operands(i);
    if (operand.has_source())
      uses.push_back({&operand.source(), false, "operands", i, "source"});
    if (operand.has_destination())
      uses.push_back(
          {&operand.destination(), true, "operands", i, "destination"});
  }
  const proto::RmsNorm& norm = thunk.collective().rms_norm();
  if (norm.has_residual())
    uses.push_back({&norm.residual(), false, nullptr, 0, "rms_norm.residual"});
  if (norm.has_weight())
    uses.push_back({&norm.weight(), false, nullptr, 0, "rms_norm.weight"});
  if (norm.has_output_scale())
    uses.push_back(
        {&norm.output_scale(), false, nullptr, 0, "rms_norm.output_scale"});
  if (norm.has_normed())
    uses.push_back({&norm.normed(), true, nullptr, 0, "rms_norm.normed"});
  for (int i = 0; i < thunk.call().uses_size(); ++i) {
    const proto::BufferUse& use = thunk.call().uses(i);
    uses.push_back({&use.slice(), use.is_written(), "uses", i, "slice"});
  }
  if (thunk.has_metadata())
    uses.push_back({&thunk.metadata().result(), true, nullptr, 0, "result"});
  return uses;
}

}  // namespace coterie
