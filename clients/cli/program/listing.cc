// Formats the output of `coterie program show`.
#include "clients/cli/program/listing.h"

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <numeric>
#include <span>
#include <vector>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "clients/cli/support/output.h"
#include "clients/cli/support/values.h"
#include "coterie/coterie.hpp"

namespace coterie::cli {
namespace {

using proto::Collective;

// The most devices, or pairs of ranks, that one line lists.
constexpr int kMostListed = 256;

std::string Lower(const std::string& name) {
  return absl::AsciiStrToLower(name);
}

std::string Quote(const std::string& text) {
  return absl::StrCat("\"", absl::Utf8SafeCEscape(text), "\"");
}

std::string Count(uint64_t count, const char* noun) {
  return absl::StrCat(count, " ", noun, count == 1 ? "" : "s");
}

std::string DescribeSlice(const proto::Slice& slice) {
  return absl::StrCat(
      "a", slice.allocation(), "[", slice.offset(), ":",
      slice.offset() + slice.size(), "]",
      slice.memory_space() == proto::Slice::COLLECTIVE ? " (collective)" : "");
}

std::string DescribeGrouping(const ProgramFile& file, uint32_t number) {
  std::string text =
      Lower(proto::Grouping::Mode_Name(
          file.message.groupings(static_cast<int>(number)).mode())) +
      ":";
  const auto groups = client::GetDeviceGroups(file.program, number);
  size_t room = kMostListed;
  for (const std::vector<int64_t>& group : groups) {
    if (room == 0)
      return absl::StrCat(text, " ... (", groups.size(), " groups)");
    const size_t shown = std::min(room, group.size());
    absl::StrAppend(
        &text, " [", absl::StrJoin(std::span(group).first(shown), ","),
        shown < group.size() ? absl::StrCat(",... (", group.size(), " devices)")
                             : "",
        "]");
    room -= shown;
  }
  const bool is_degenerate = std::ranges::all_of(
      groups, [](const auto& group) { return group.size() == 1; });
  return is_degenerate ? text + " (degenerate)" : text;
}

std::string DescribeSettings(const Collective& collective) {
  std::string text;
  const Collective::Operation operation = collective.operation();
  if (collective.has_async_id())
    absl::StrAppend(&text, ", async_id ", collective.async_id());
  if (operation == Collective::ALL_REDUCE ||
      operation == Collective::REDUCE_SCATTER)
    absl::StrAppend(&text, ", ",
                    Lower(Collective::Reduction_Name(collective.reduction())));
  if (operation == Collective::BROADCAST)
    absl::StrAppend(&text, ", root ", collective.root());
  for (int i = 0; i < std::min(collective.sources_size(), kMostListed); ++i)
    absl::StrAppend(&text, i == 0 ? ", ranks " : " ", collective.sources(i),
                    "->", collective.targets(i));
  if (collective.sources_size() > kMostListed) text += " ...";
  if (collective.use_symmetric_buffer()) text += ", symmetric";
  if (collective.p2p_memcpy_enabled()) text += ", peer copies";
  return text;
}

std::string DescribeNorm(const proto::RmsNorm& norm) {
  std::string text =
      absl::StrCat("rows of ", norm.hidden_size(), ", eps ", norm.eps());
  if (norm.has_residual())
    text += ", residual " + DescribeSlice(norm.residual());
  text += ", weight " + DescribeSlice(norm.weight());
  if (norm.weight_bias() != 0)
    absl::StrAppend(&text, " + ", norm.weight_bias());
  if (norm.has_output_scale())
    text += ", scale " + DescribeSlice(norm.output_scale());
  return text + ", normed to " + DescribeSlice(norm.normed());
}

std::string DescribeThunk(
    const proto::Thunk& thunk,
    const std::function<std::string(uint32_t)>& describe_grouping) {
  std::string text =
      absl::StrCat("thunk ", TitleOf(thunk), ": ", KindOf(thunk));
  const auto add_line = [&](const auto&... parts) {
    absl::StrAppend(&text, "\n  ", parts...);
  };
  if (thunk.has_collective()) {
    text += DescribeSettings(thunk.collective());
    add_line(describe_grouping(thunk.collective().grouping()));
    for (const proto::Operand& operand : thunk.collective().operands()) {
      add_line(operand.count(), " ",
               Lower(proto::ElementType_Name(operand.element_type())),
               operand.has_source() ? " from " + DescribeSlice(operand.source())
                                    : "",
               operand.has_destination()
                   ? " to " + DescribeSlice(operand.destination())
                   : "");
    }
    if (thunk.collective().has_rms_norm())
      add_line(DescribeNorm(thunk.collective().rms_norm()));
  } else if (thunk.has_metadata()) {
    add_line(describe_grouping(thunk.metadata().grouping()));
    for (const proto::Slice& parameter : thunk.metadata().parameters())
      add_line("parameter ", DescribeSlice(parameter));
    add_line("result ", DescribeSlice(thunk.metadata().result()));
  } else if (thunk.has_call()) {
    absl::StrAppend(&text, " ", Quote(thunk.call().name()));
    for (const proto::BufferUse& use : thunk.call().uses())
      add_line(use.is_written() ? "writes " : "reads ",
               DescribeSlice(use.slice()));
  } else {
    absl::StrAppend(&text, ", async_id ", thunk.done().async_id());
  }
  return text;
}

}  // namespace

std::string KindOf(const proto::Thunk& thunk) {
  if (thunk.has_collective()) {
    return Lower(Collective::Operation_Name(thunk.collective().operation())) +
           (thunk.collective().has_async_id() ? " start" : "");
  }
  if (thunk.has_done()) return "done";
  return thunk.has_metadata() ? "metadata" : "call";
}

std::string TitleOf(const proto::Thunk& thunk) {
  if (thunk.annotation().empty()) return absl::StrCat(thunk.id());
  return absl::StrCat(thunk.id(), " ", Quote(thunk.annotation()));
}

std::string Summarize(const proto::Program& program) {
  const double bytes = std::accumulate(program.allocation_sizes().begin(),
                                       program.allocation_sizes().end(), 0.0);
  return absl::StrCat(
      Count(program.thunks_size(), "thunk"), " on ",
      Count(program.num_replicas() * program.num_partitions(), "device"), " (",
      Count(program.num_replicas(), "replica"), " of ",
      Count(program.num_partitions(), "partition"), "), ",
      Count(program.allocation_sizes_size(), "allocation"), " of ",
      FormatBytes(bytes), " in all");
}

void PrintListing(const ProgramFile& file) {
  const proto::Program& program = file.message;
  PrintLine(absl::StrCat("format ", program.format_version(), ": ",
                         Summarize(program)));
  for (int i = 0; i < program.allocation_sizes_size(); ++i)
    PrintLine(
        absl::StrCat("a", i, ": ", Count(program.allocation_sizes(i), "byte")));
  // Resolving a grouping takes time for each device, so equal groupings share
  // one description.
  std::map<std::string, std::string> described;
  std::vector<std::string*> texts;
  for (const proto::Grouping& grouping : program.groupings())
    texts.push_back(&described[grouping.SerializeAsString()]);
  const auto describe_grouping = [&](uint32_t number) {
    std::string& text = *texts[number];
    return text.empty() ? text = DescribeGrouping(file, number) : text;
  };
  for (const proto::Thunk& thunk : program.thunks())
    PrintLine(DescribeThunk(thunk, describe_grouping));
}

}  // namespace coterie::cli
