// What a test tells a rank's process to do, and what it hears back. Processes
// are known by their global device ids, which splits and regroupings keep.
#ifndef COTERIE_TESTS_FAULT_CHAOS_COMMAND_H_
#define COTERIE_TESTS_FAULT_CHAOS_COMMAND_H_

#include <cstdint>
#include <string>
#include <vector>

#include "coterie/coterie.h"

namespace coterie::chaos {

using Devices = std::vector<int64_t>;

// Something that a process does to itself while it carries out a command. If
// the command is done first, it fires then, before the report.
struct Fault {
  enum Kind : uint8_t { kNone, kKill, kStop, kDelay, kExit };
  // Checkpoints are the command's start, which is number 0, each side of a put
  // in the callback store, and the moment before each launch.
  enum Trigger : uint8_t { kAtCheckpoint, kAfterMicroseconds };

  Kind kind = kNone;
  Trigger trigger = kAtCheckpoint;
  int64_t when = 0;
  int64_t delay_us = 0;
};

// A rank introduces itself in its second put. Until then the others cannot tell
// its death from lateness, so only the deadline ends their wait.
inline constexpr int kFirstCheckpointAfterHandshake = 4;

struct Command {
  enum Action : uint8_t {
    kOpen,  // Drops every handle, and makes a new client.
    // These three replace the clique that later commands use. The old one
    // lives.
    kCreate,     // Of `devices`.
    kSplit,      // Into the first `number` of `devices`, and the rest.
    kRegroup,    // Without `devices`.
    kSum,        // One checked all-reduce.
    kBroadcast,  // One short checked broadcast, from rank 0.
    kShift,      // One checked send to the next rank, and receive.
    kSend,       // A few bytes, to the rank `number`.
    kRecv,       // Those bytes, from the rank `number`.
    kNorm,       // One checked all-reduce with an RMSNorm.
    kMakeSignals,
    kWaitSignal,  // From the rank `number`.
    kWork,        // Random checked calls and groups.
    kCapture,     // Keeps a graph of a sum.
    kReplay,
    kCheckHealth,
    kAwaitPoison,  // Checks the health until that fails.
    kAbort,        // Then waits for its streams.
    kExit,         // With the status `number`, destroying nothing.
  };

  Action action = kOpen;
  Devices devices;
  int64_t number = 0;
  uint64_t seed = 0;
  Fault fault;

  // For kOpen. Only the callback store has checkpoints.
  int64_t timeout_ms = 0;
  std::string store_directory;
  bool uses_callback_store = false;
};

struct Report {
  bool ok() const { return code == COTERIE_CODE_OK; }

  Coterie_Code code = COTERIE_CODE_OK;
  std::string message;
  Devices at_fault;  // Ascending.
  // The process's clique after the command.
  Devices members;
  std::string clique_id;
};

std::string Encode(Command command);
std::string Encode(Report report);
Command DecodeOrder(const std::string& text);
Report DecodeReport(const std::string& text);

std::string Describe(const Devices& devices);
std::string Describe(const Command& command);
std::string Describe(const Report& report);

}  // namespace coterie::chaos

#endif  // COTERIE_TESTS_FAULT_CHAOS_COMMAND_H_
