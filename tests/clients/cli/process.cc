#include "tests/clients/cli/process.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <fstream>
#include <iterator>
#include <sstream>
#include <system_error>
#include <utility>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "clients/cli/support/values.h"

namespace coterie::cli {
namespace {

std::vector<std::string> Environment(Variables variables) {
  for (const char* name : {"PATH", "HOME", "TMPDIR", "LD_LIBRARY_PATH",
                           "ASAN_OPTIONS", "TSAN_OPTIONS", "UBSAN_OPTIONS"}) {
    if (const auto value = GetVariable(name)) variables.emplace(name, *value);
  }
  std::vector<std::string> entries;
  for (const auto& [name, value] : variables) {
    entries.push_back(absl::StrCat(name, "=", value));
  }
  return entries;
}

std::vector<char*> NullTerminated(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (std::string& string : strings) pointers.push_back(string.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

std::vector<nlohmann::json> Outcome::JsonLines() const {
  std::vector<nlohmann::json> lines;
  std::istringstream stream(out);
  for (std::string line; std::getline(stream, line);) {
    lines.push_back(nlohmann::json::parse(line));
  }
  return lines;
}

void PrintTo(const Outcome& outcome, std::ostream* stream) {
  *stream << "status " << outcome.status << "\nstdout:\n"
          << outcome.out << "stderr:\n"
          << outcome.err;
}

Process::Process(std::vector<std::string> arguments, Variables variables) {
  std::array<int, 2> out = {};
  if (pipe2(out.data(), O_CLOEXEC) != 0) {
    throw std::system_error(errno, std::generic_category(), "pipe");
  }
  posix_spawn_file_actions_t files;
  posix_spawn_file_actions_init(&files);
  posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY,
                                   0);
  posix_spawn_file_actions_adddup2(&files, out[1], STDOUT_FILENO);
  posix_spawn_file_actions_addopen(&files, STDERR_FILENO,
                                   (scratch_.path() + "/stderr").c_str(),
                                   O_WRONLY | O_CREAT | O_APPEND, S_IRWXU);
  // A test run in the background would pass on an ignored SIGINT.
  sigset_t all_signals;
  sigfillset(&all_signals);
  posix_spawnattr_t attributes;
  posix_spawnattr_init(&attributes);
  posix_spawnattr_setsigdefault(&attributes, &all_signals);
  posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGDEF);

  std::vector<std::string> environment = Environment(std::move(variables));
  const int error = posix_spawn(&pid_, arguments[0].c_str(), &files,
                                &attributes, NullTerminated(arguments).data(),
                                NullTerminated(environment).data());
  posix_spawnattr_destroy(&attributes);
  posix_spawn_file_actions_destroy(&files);
  close(out[1]);
  out_descriptor_ = out[0];
  if (error != 0) {
    close(out_descriptor_);
    throw std::system_error(error, std::generic_category(), arguments[0]);
  }
}

Process::~Process() {
  close(out_descriptor_);
  if (pid_ == 0) return;
  Signal(SIGKILL);
  waitpid(pid_, nullptr, 0);
}

void Process::AwaitOutput(const std::string& text) {
  while (!absl::StrContains(out_, text) && ReadMore()) {
  }
}

void Process::Signal(int signal) const {
  if (pid_ != 0) kill(pid_, signal);
}

Outcome Process::Wait() {
  while (ReadMore()) {
  }
  int status = 0;
  waitpid(std::exchange(pid_, 0), &status, 0);
  std::ifstream err(scratch_.path() + "/stderr");
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status),
          .out = out_,
          .err = {std::istreambuf_iterator<char>(err), {}}};
}

bool Process::ReadMore() {
  std::array<char, 4096> buffer = {};
  const ssize_t size = read(out_descriptor_, buffer.data(), buffer.size());
  if (size > 0) out_.append(buffer.data(), size);
  return size > 0;
}

std::vector<std::string> CoterieArguments(const std::string& line) {
  std::vector<std::string> words = absl::StrSplit(line, ' ', absl::SkipEmpty());
  words.insert(words.begin(), COMMAND_PATH);
  return words;
}

Variables ForMpirun(Variables variables) {
  variables.insert({{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                    {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                    {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                    {"OMPI_MCA_oob_tcp_if_include", "lo"},
                    {"OMPI_MCA_plm_rsh_agent", "false"}});
  return variables;
}

Variables WithFault(const std::string& fault) {
  return {{"COTERIE_PLUGIN", CORRUPTING_PLUGIN_PATH},
          {"COTERIE_BACKEND", "host"},
          {"WRAPPED_PLUGIN", PLUGIN_PATH},
          {"PLUGIN_FAULT", fault}};
}

}  // namespace coterie::cli
