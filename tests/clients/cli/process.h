// Runs programs as a user's shell would, and collects what they print.
#ifndef COTERIE_TESTS_CLIENTS_CLI_PROCESS_H_
#define COTERIE_TESTS_CLIENTS_CLI_PROCESS_H_

#include <sys/types.h>

#include <map>
#include <ostream>
#include <string>
#include <vector>

#include "clients/common/temporary_directory.h"
#include "nlohmann/json.hpp"

namespace coterie::cli {

using Variables = std::map<std::string, std::string>;

struct Outcome {
  int status = 0;  // The exit status, or minus the signal that ended it.
  std::string out;
  std::string err;

  // Throws unless every line of `out` is JSON.
  std::vector<nlohmann::json> JsonLines() const;
};

void PrintTo(const Outcome& outcome, std::ostream* stream);

// The destructor kills a process that has not been waited for.
class Process {
 public:
  // Of this process's variables it inherits only the search paths and the
  // sanitizers' options, so that a launcher around the tests changes nothing.
  explicit Process(std::vector<std::string> arguments,
                   Variables variables = {});
  ~Process();

  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  // Returns once standard output holds `text`, or has been closed.
  void AwaitOutput(const std::string& text);

  void Signal(int signal) const;

  // Waits until standard output is closed by the process and by all that
  // inherited it. An orphan therefore makes the test time out.
  Outcome Wait();

 private:
  bool ReadMore();

  client::TemporaryDirectory scratch_;
  pid_t pid_ = 0;
  int out_descriptor_ = -1;
  std::string out_;
};

// The words of `line`, after the path of the `coterie` under test.
std::vector<std::string> CoterieArguments(const std::string& line);

inline Outcome RunCoterie(const std::string& line,
                          const Variables& variables = {}) {
  return Process(CoterieArguments(line), variables).Wait();
}

// Variables that put tests/support/corrupting_plugin.cc in front of the plugin.
Variables WithFault(const std::string& fault);

// Adds Open MPI's settings for containers, which other launchers ignore.
Variables ForMpirun(Variables variables = {});

}  // namespace coterie::cli

#endif  // COTERIE_TESTS_CLIENTS_CLI_PROCESS_H_
