// Asks the plugin which algorithm each size takes, and why.
#ifndef COTERIE_CLIENTS_CLI_CHECK_ROUTES_H_
#define COTERIE_CLIENTS_CLI_CHECK_ROUTES_H_

#include <cstdint>
#include <string>
#include <vector>

#include "clients/cli/bench/case.h"
#include "clients/cli/check/local_ranks.h"
#include "clients/cli/check/result.h"

namespace coterie::cli::check {

struct Route {
  bool operator==(const Route&) const = default;

  std::string algorithm;  // Such as "peer/packets".
  std::string reason;
};

// The powers of two from `min_bytes` to `max_bytes` take one route.
struct RouteRange {
  bool operator==(const RouteRange&) const = default;

  uint64_t min_bytes;
  uint64_t max_bytes;
  Route route;
};

// A call of about `bytes`, out of place. If the operation reduces, it sums.
Case MakeCase(const Operation& operation, int num_ranks, uint64_t bytes,
              const char* type = "f32");

// The functions below involve no other rank, and give all ranks one answer.

Route FindRoute(const LocalRanks& ranks, const Case& spec, BufferKind buffers);

// The routes of f32 calls up to 1 GiB or the run's largest size, by size.
std::vector<RouteRange> ListRoutes(const LocalRanks& ranks,
                                   const Operation& operation,
                                   BufferKind buffers);

// Adds the routes of all the run's operations to `result`.
void DescribeRoutes(const LocalRanks& ranks, BufferKind buffers,
                    Result& result);

}  // namespace coterie::cli::check

#endif  // COTERIE_CLIENTS_CLI_CHECK_ROUTES_H_
