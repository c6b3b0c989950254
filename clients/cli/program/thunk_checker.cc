// Predicts the output of each thunk from the input pattern.
#include "clients/cli/program/thunk_checker.h"

#include <algorithm>
#include <cstring>
#include <optional>

#include "clients/cli/program/norm_checker.h"
#include "clients/cli/support/catalog.h"
#include "clients/cli/support/pattern.h"
#include "coterie/coterie.hpp"
#include "coterie/kernel_abi.h"

namespace coterie::cli {
namespace {

using proto::Collective;

const ElementType& TypeOf(const proto::Operand& operand) {
  return TypeWithId(operand.element_type());
}

Pattern PatternOf(const Collective& collective, const proto::Operand& operand,
                  int num_ranks) {
  std::optional<Reduction> reduction;
  if (collective.operation() == Collective::ALL_REDUCE ||
      collective.operation() == Collective::REDUCE_SCATTER ||
      collective.has_rms_norm())
    reduction = *std::ranges::find(
        kReductions, Coterie_Reduction{collective.reduction()}, &Reduction::id);
  // A residual is added like the input of one more rank.
  return {TypeOf(operand), reduction,
          num_ranks + (collective.rms_norm().has_residual() ? 1 : 0)};
}

// Each operand starts at a different position in the pattern, so that swapped
// operands give a wrong result.
uint64_t FirstPositionOf(int operand) { return uint64_t{37} * operand; }

size_t NormedSizeOf(const Collective& collective) {
  const proto::Operand& rows = collective.operands(0);
  return rows.count() *
         (collective.rms_norm().has_output_scale() ? 1 : TypeOf(rows).size);
}

bool Overlap(const proto::Slice& a, const proto::Slice& b) {
  return a.allocation() == b.allocation() &&
         a.offset() < b.offset() + b.size() &&
         b.offset() < a.offset() + a.size();
}

}  // namespace

ThunkChecker::ThunkChecker(const ProgramFile& file, int64_t device_id,
                           client::Device& device,
                           std::span<const Coterie_Buffer> buffers)
    : program_(file.message), device_(device), buffers_(buffers) {
  for (int grouping = 0; grouping < program_.groupings_size(); ++grouping) {
    for (const std::vector<int64_t>& group :
         client::GetDeviceGroups(file.program, grouping)) {
      const auto own = std::ranges::find(group, device_id);
      if (own != group.end())
        positions_.push_back({static_cast<int>(own - group.begin()),
                              static_cast<int>(group.size())});
    }
  }
  AssignPasses();
}

void ThunkChecker::AssignPasses() {
  std::vector<size_t> sends;
  std::vector<size_t> receives;
  for (const proto::Thunk& thunk : program_.thunks()) {
    const auto& operands = thunk.collective().operands();
    if (thunk.collective().operation() == Collective::SEND)
      sends.push_back(passes_.size());
    if (thunk.collective().operation() == Collective::RECV)
      receives.push_back(passes_.size());
    std::vector<int>& passes = passes_.emplace_back(operands.size());
    for (int i = 0; i < operands.size(); ++i) {
      for (int earlier = 0; earlier < i; ++earlier) {
        if (Overlap(operands[i].source(), operands[earlier].source()))
          passes[i] = std::max(passes[i], passes[earlier] + 1);
      }
      num_passes_ = std::max(num_passes_, passes[i] + 1);
    }
  }
  for (size_t i = 0; i < sends.size(); ++i)
    passes_[receives[i]] = passes_[sends[i]];
}

void ThunkChecker::Prepare(int thunk, int pass) const {
  const Collective& collective = program_.thunks(thunk).collective();
  for (int i = 0; i < collective.operands_size(); ++i) {
    if (passes_[thunk][i] != pass) continue;
    Bytes complement = OutputOf(collective, i);
    for (std::byte& each : complement) each = ~each;
    // The source is written last, because in place it is also the destination.
    Upload(collective.operands(i).destination(), complement);
    if (collective.has_rms_norm()) PrepareNorm(collective);
    Upload(collective.operands(i).source(), InputOf(collective, i));
  }
}

void ThunkChecker::PrepareNorm(const Collective& collective) const {
  const proto::RmsNorm& norm = collective.rms_norm();
  const proto::Operand& rows = collective.operands(0);
  Upload(norm.normed(), Bytes(NormedSizeOf(collective), std::byte{0xFF}));
  Upload(norm.weight(), FloatOnes(TypeOf(rows), norm.hidden_size()));
  if (norm.has_output_scale())
    Upload(norm.output_scale(), FloatOnes(TypeWithId(COTERIE_TYPE_F32), 1));
  if (!norm.has_residual()) return;
  const int num_ranks = positions_[collective.grouping()].num_ranks;
  Bytes residual(rows.count() * TypeOf(rows).size);
  PatternOf(collective, rows, num_ranks)
      .FillInput(num_ranks, FirstPositionOf(0), residual);
  Upload(norm.residual(), residual);
}

void ThunkChecker::Upload(const proto::Slice& slice, const Bytes& bytes) const {
  if (!bytes.empty())
    device_.Upload(AddressOf(slice), bytes.data(), bytes.size());
}

uint64_t ThunkChecker::CountWrong(int thunk, int pass) const {
  if (program_.thunks(thunk).has_metadata())
    return pass == 0 ? CountWrong(program_.thunks(thunk).metadata()) : 0;
  const Collective& collective = program_.thunks(thunk).collective();
  uint64_t num_wrong = 0;
  for (int i = 0; i < collective.operands_size(); ++i) {
    if (passes_[thunk][i] != pass) continue;
    const Bytes expected = OutputOf(collective, i);
    if (expected.empty()) continue;
    Bytes actual(expected.size());
    device_.Download(actual.data(),
                     AddressOf(collective.operands(i).destination()),
                     actual.size());
    const size_t size = TypeOf(collective.operands(i)).size;
    for (size_t at = 0; at < actual.size(); at += size)
      num_wrong += std::memcmp(&actual[at], &expected[at], size) != 0 ? 1 : 0;
    if (!collective.has_rms_norm()) continue;
    Bytes normed(NormedSizeOf(collective));
    device_.Download(normed.data(), AddressOf(collective.rms_norm().normed()),
                     normed.size());
    num_wrong +=
        CountWronglyNormed(collective.rms_norm(),
                           TypeOf(collective.operands(i)), expected, normed);
  }
  return num_wrong;
}

ThunkChecker::Bytes ThunkChecker::InputOf(const Collective& collective,
                                          int operand) const {
  const proto::Operand& given = collective.operands(operand);
  if (!given.has_source()) return {};
  const auto [rank, num_ranks] = positions_[collective.grouping()];
  const bool scatters = collective.operation() == Collective::REDUCE_SCATTER ||
                        collective.operation() == Collective::ALL_TO_ALL;
  Bytes input(given.count() * TypeOf(given).size * (scatters ? num_ranks : 1));
  PatternOf(collective, given, num_ranks)
      .FillInput(rank, FirstPositionOf(operand), input);
  return input;
}

ThunkChecker::Bytes ThunkChecker::OutputOf(const Collective& collective,
                                           int operand) const {
  const proto::Operand& given = collective.operands(operand);
  if (!given.has_destination()) return {};
  const auto [rank, num_ranks] = positions_[collective.grouping()];
  const Pattern pattern = PatternOf(collective, given, num_ranks);
  const uint64_t first = FirstPositionOf(operand);
  const uint64_t own_block = first + rank * given.count();
  const size_t block = given.count() * TypeOf(given).size;
  Bytes output(block);
  switch (collective.operation()) {
    case Collective::ALL_REDUCE:
    case Collective::ALL_REDUCE_RMS_NORM:
      pattern.FillReduced(first, output);
      break;
    case Collective::REDUCE_SCATTER:
      pattern.FillReduced(own_block, output);
      break;
    case Collective::BROADCAST:
      pattern.FillInput(static_cast<int>(collective.root()), first, output);
      break;
    case Collective::ALL_GATHER:
    case Collective::ALL_TO_ALL:
      output.resize(block * num_ranks);
      for (int peer = 0; peer < num_ranks; ++peer) {
        pattern.FillInput(peer,
                          collective.operation() == Collective::ALL_GATHER
                              ? first
                              : own_block,
                          std::span(output).subspan(peer * block, block));
      }
      break;
    case Collective::PERMUTE:
    case Collective::SEND:
    case Collective::RECV:
      for (int i = 0; i < collective.targets_size(); ++i) {
        if (std::cmp_equal(collective.targets(i), rank))
          pattern.FillInput(static_cast<int>(collective.sources(i)), first,
                            output);
      }
  }
  return output;
}

// This device does not know the other ranks' addresses, so it checks only
// whether they are null.
uint64_t ThunkChecker::CountWrong(const proto::Metadata& metadata) const {
  constexpr size_t kHeaderWords =
      sizeof(Coterie_KernelMetadataHeader) / sizeof(uintptr_t);
  const auto [rank, num_ranks] = positions_[metadata.grouping()];
  const auto address = [&](const proto::Slice& slice) {
    return slice.size() != 0 ? reinterpret_cast<uintptr_t>(AddressOf(slice))
                             : 0;
  };
  std::vector<uintptr_t> words(metadata.result().size() / sizeof(uintptr_t));
  device_.Download(words.data(), AddressOf(metadata.result()),
                   metadata.result().size());
  std::vector<bool> are_right = {
      std::cmp_equal(words[0], rank),
      words[1] ==
          address(metadata.result()) + kHeaderWords * sizeof(uintptr_t)};
  size_t next = kHeaderWords;
  for (const proto::Slice& parameter : metadata.parameters()) {
    for (int peer = 0; peer < num_ranks; ++peer, ++next) {
      are_right.push_back(peer == rank
                              ? words[next] == address(parameter)
                              : (words[next] == 0) == (parameter.size() == 0));
    }
  }
  return std::ranges::count(are_right, false);
}

std::byte* ThunkChecker::AddressOf(const proto::Slice& slice) const {
  return static_cast<std::byte*>(buffers_[slice.allocation()].data) +
         slice.offset();
}

}  // namespace coterie::cli
