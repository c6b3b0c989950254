// Runs part of a test in a forked process, which may change itself for good.
#ifndef COTERIE_TESTS_SUPPORT_CHILD_PROCESS_H_
#define COTERIE_TESTS_SUPPORT_CHILD_PROCESS_H_

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <exception>
#include <functional>
#include <utility>

#include "tests/support/require.h"

namespace coterie::test {

class ChildProcess {
 public:
  // `body` fails by throwing. If it returns, no exit handler runs.
  explicit ChildProcess(const std::function<void()>& body) {
    std::fflush(nullptr);
    id_ = fork();
    REQUIRE(id_ >= 0);
    if (id_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    try {
      body();
    } catch (const std::exception& failure) {
      std::fprintf(stderr, "in a child process: %s\n", failure.what());
      std::_Exit(1);
    }
    std::_Exit(0);
  }
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() {
    if (id_ == 0) return;
    kill(id_, SIGKILL);
    Wait();
  }

  // Once only. Gives the exit status, or minus the signal that ended it.
  int Wait() {
    const pid_t id = std::exchange(id_, 0);
    int status = 0;
    TEMP_FAILURE_RETRY(waitpid(id, &status, 0));
    return WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  }

 private:
  pid_t id_ = 0;
};

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_CHILD_PROCESS_H_
