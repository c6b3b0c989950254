// Merges the routes of neighbouring sizes into ranges, and formats them.
#include "clients/cli/check/routes.h"

#include <algorithm>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"

namespace coterie::cli::check {

Case MakeCase(const Operation& operation, int num_ranks, uint64_t bytes,
              const char* type) {
  Case spec = {.operation = operation,
               .type = ParseChoice(type, kElementTypes),
               .num_ranks = num_ranks};
  if (operation.reduces) spec.reduction = ParseChoice("sum", kReductions);
  spec = spec.WithBytes(bytes);
  // Some algorithms take only blocks of whole vectors.
  const uint64_t per_vector = 16 / spec.type.size;
  if (spec.count > per_vector) spec.count -= spec.count % per_vector;
  return spec;
}

Route FindRoute(const LocalRanks& ranks, const Case& spec, BufferKind buffers) {
  const Rank& rank = ranks.first();
  const std::string operation(spec.operation.id == Operation::kPermute
                                  ? "send_recv"
                                  : spec.operation.name.canonical);
  const auto found = client::Communicator_GetRoute(
      {.communicator = rank.communicator.get(),
       .operation = operation.c_str(),
       .size = spec.bytes(),
       .element_type = spec.type.id,
       .reduction = spec.reduction ? spec.reduction->id : 0,
       .symmetric_memory =
           buffers == BufferKind::kSymmetric ? rank.window.get() : nullptr});
  const client::Blob blob(found.blob);
  return {found.algorithm, found.reason};
}

std::vector<RouteRange> ListRoutes(const LocalRanks& ranks,
                                   const Operation& operation,
                                   BufferKind buffers) {
  const uint64_t largest =
      std::max(uint64_t{1} << 30U, ranks.context().max_bytes);
  std::vector<RouteRange> ranges;
  for (uint64_t size = sizeof(float); size <= largest; size *= 2) {
    const Case spec = MakeCase(operation, ranks.num_ranks(), size);
    if (spec.bytes() > size) continue;
    Route route = FindRoute(ranks, spec, buffers);
    if (ranges.empty() || ranges.back().route != route)
      ranges.push_back({size, size, std::move(route)});
    ranges.back().max_bytes = size;
  }
  return ranges;
}

void DescribeRoutes(const LocalRanks& ranks, BufferKind buffers,
                    Result& result) {
  // In the text, operations whose routes are all equal share a table.
  struct Table {
    std::string operations;
    std::vector<RouteRange> ranges;
  };
  std::vector<Table> tables;
  Json routes = Json::array();
  for (const Operation& operation : ranks.context().operations) {
    const std::string name(operation.name.canonical);
    std::vector<RouteRange> ranges = ListRoutes(ranks, operation, buffers);
    for (const RouteRange& range : ranges) {
      routes.push_back({{"op", name},
                        {"min_bytes", range.min_bytes},
                        {"max_bytes", range.max_bytes},
                        {"algorithm", range.route.algorithm},
                        {"reason", range.route.reason}});
    }
    const auto same = std::ranges::find(tables, ranges, &Table::ranges);
    if (same == tables.end()) {
      tables.push_back({name, std::move(ranges)});
    } else {
      absl::StrAppend(&same->operations, ", ", name);
    }
  }
  result.fields["routes"] = std::move(routes);
  for (const Table& table : tables) {
    result.lines.push_back(
        absl::StrCat(table.operations, ", on ", NameOf(buffers), " buffers"));
    for (const RouteRange& range : table.ranges) {
      result.lines.push_back(
          absl::StrFormat("%9s to %-8s %-22s %s", FormatBytes(range.min_bytes),
                          FormatBytes(range.max_bytes), range.route.algorithm,
                          range.route.reason));
    }
  }
}

}  // namespace coterie::cli::check
