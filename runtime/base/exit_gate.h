#ifndef COTERIE_RUNTIME_BASE_EXIT_GATE_H_
#define COTERIE_RUNTIME_BASE_EXIT_GATE_H_

namespace coterie {

// Keeps a background thread out of the host's callbacks once the process is
// exiting, when what they use may be destroyed. Exit waits a second at most for
// those that are inside.
class ExitGate {
 public:
  ExitGate();
  ~ExitGate();
  ExitGate(const ExitGate&) = delete;
  ExitGate& operator=(const ExitGate&) = delete;

  // If not, the callbacks must be left alone.
  static bool is_open();
};

}  // namespace coterie

#endif  // COTERIE_RUNTIME_BASE_EXIT_GATE_H_
