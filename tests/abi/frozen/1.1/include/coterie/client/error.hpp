// Part of coterie/coterie.hpp: the exception.
#ifndef COTERIE_CLIENT_ERROR_HPP_
#define COTERIE_CLIENT_ERROR_HPP_

#include <cstdint>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "coterie/client/version.hpp"
#include "coterie/coterie.h"

namespace coterie::client {
inline namespace COTERIE_INTERNAL_VERSION {

// A refusal or a failure. `what()` gives the message, and docs/failures.md says
// what to do about each.
class Error : public std::runtime_error {
 public:
  Error(Coterie_Code code, const std::string& message,
        std::vector<int32_t> ranks_at_fault = {},
        std::vector<int64_t> devices_at_fault = {})
      : std::runtime_error(message),
        code_(code),
        ranks_at_fault_(std::move(ranks_at_fault)),
        devices_at_fault_(std::move(devices_at_fault)) {}

  Coterie_Code code() const { return code_; }
  // The ranks that caused the failure, ascending. Empty if no rank is to blame.
  const std::vector<int32_t>& ranks_at_fault() const { return ranks_at_fault_; }
  // The global ids of the devices that caused the failure, ascending. They may
  // lie outside the failed clique.
  const std::vector<int64_t>& devices_at_fault() const {
    return devices_at_fault_;
  }

 private:
  Coterie_Code code_;
  std::vector<int32_t> ranks_at_fault_;
  std::vector<int64_t> devices_at_fault_;
};

}  // namespace COTERIE_INTERNAL_VERSION
}  // namespace coterie::client

#endif  // COTERIE_CLIENT_ERROR_HPP_
