#include "tests/fault/chaos/command.h"

#include <array>
#include <iomanip>
#include <sstream>

#include "tests/support/require.h"

namespace coterie::chaos {
namespace {

using test::Cat;

struct Writer {
  void operator()(const std::string& text) { out << std::quoted(text) << ' '; }
  void operator()(const Devices& devices) {
    (*this)(devices.size());
    for (const int64_t device : devices) (*this)(device);
  }
  void operator()(auto number) { out << static_cast<int64_t>(number) << ' '; }

  std::ostringstream out;
};

struct Reader {
  void operator()(std::string& text) { in >> std::quoted(text); }
  void operator()(Devices& devices) {
    size_t size = 0;
    (*this)(size);
    devices.resize(size);
    for (int64_t& device : devices) (*this)(device);
  }
  template <typename Number>
  void operator()(Number& number) {
    int64_t value = 0;
    in >> value;
    number = static_cast<Number>(value);
  }

  std::istringstream in;
};

void VisitEach(auto& visit, auto&... fields) { (visit(fields), ...); }

void Visit(auto& visit, Command& command) {
  VisitEach(visit, command.action, command.devices, command.number,
            command.seed, command.fault.kind, command.fault.trigger,
            command.fault.when, command.fault.delay_us, command.timeout_ms,
            command.store_directory, command.uses_callback_store);
}

// The message is last, since the channel cuts a long one short.
void Visit(auto& visit, Report& report) {
  VisitEach(visit, report.code, report.at_fault, report.members,
            report.clique_id, report.message);
}

std::string Write(auto& value) {
  Writer writer;
  Visit(writer, value);
  return writer.out.str();
}

template <typename Value>
Value Read(const std::string& text) {
  Reader reader = {std::istringstream(text)};
  Value value;
  Visit(reader, value);
  return value;
}

}  // namespace

std::string Encode(Command command) { return Write(command); }
std::string Encode(Report report) { return Write(report); }
Command DecodeOrder(const std::string& text) { return Read<Command>(text); }
Report DecodeReport(const std::string& text) { return Read<Report>(text); }

std::string Describe(const Devices& devices) {
  std::string text;
  for (const int64_t device : devices)
    text += Cat(text.empty() ? "" : " ", device);
  return Cat("[", text, "]");
}

std::string Describe(const Command& command) {
  constexpr std::array kActions = {
      "open",         "create",    "split",        "regroup without",
      "sum",          "broadcast", "shift",        "send to",
      "receive from", "norm",      "make signals", "wait for a signal from",
      "work",         "capture",   "replay",       "check health",
      "await poison", "abort",     "exit"};
  constexpr std::array kFaults = {"", "killed", "stopped", "delayed",
                                  "exiting"};
  std::string text = kActions.at(command.action);
  if (!command.devices.empty() || command.action == Command::kRegroup)
    text += Cat(" ", Describe(command.devices));
  if (command.number != 0) text += Cat(" ", command.number);
  if (command.timeout_ms != 0)
    text += Cat(", timeout ", command.timeout_ms, " ms");
  const Fault& fault = command.fault;
  if (fault.kind == Fault::kNone) return text;
  return Cat(text, ", ", kFaults.at(fault.kind),
             fault.trigger == Fault::kAtCheckpoint
                 ? Cat(" at checkpoint ", fault.when)
                 : Cat(" after ", fault.when, " us"));
}

std::string Describe(const Report& report) {
  if (report.ok()) return "ok in " + Describe(report.members);
  return Cat("code ", report.code, " blaming ", Describe(report.at_fault), ": ",
             report.message);
}

}  // namespace coterie::chaos
