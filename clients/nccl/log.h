// The drop-in's messages, and its summary of the calls that went each way.
#ifndef COTERIE_CLIENTS_NCCL_LOG_H_
#define COTERIE_CLIENTS_NCCL_LOG_H_

#include <cstdint>
#include <string>

#include "coterie/coterie.h"

namespace coterie::drop_in {

// Writes a line to standard error, if COTERIE_LOG_LEVEL allows that. All the
// functions here are thread-safe.
void Log(Coterie_LogLevel level, const std::string& message);

// Logs a warning, unless this process has given the same one before.
void WarnOnce(const std::string& message);

enum class Route : uint8_t { kCoterie, kRealNccl };

// Counts a collective, send or receive for the summary, which is logged at info
// level when the process exits.
void CountCall(Route route);

}  // namespace coterie::drop_in

#endif  // COTERIE_CLIENTS_NCCL_LOG_H_
