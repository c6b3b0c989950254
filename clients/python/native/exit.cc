// Lets a process that succeeds finish its work in flight before it ends.
// Python's exit handlers cannot learn the exit status, but the C library's can.
#include <cstdlib>
#include <memory>
#include <vector>

#include "clients/python/native/event.h"
#include "clients/python/native/module.h"
#include "coterie/coterie.hpp"

namespace coterie::python {
namespace {

using WorkList = std::vector<std::shared_ptr<Work>>;

// It runs after the interpreter has ended, so it must not touch Python.
void AwaitIfSucceeding(int status, void* list) {
  if (status != 0) return;
  for (const auto& work : *static_cast<const WorkList*>(list)) {
    try {
      client::Event_Await({.event = work->event()});
    } catch (const client::Error&) {
      continue;  // The ranks that needed this work have its failure too.
    }
  }
}

void AwaitAtExit(const Event& event) {
  // The list is never destroyed, so the work keeps its arrays to the end.
  static WorkList* const unfinished = [] {
    auto* const list = new WorkList;
    on_exit(&AwaitIfSucceeding, list);
    return list;
  }();
  // Work that has ended frees its arrays, which may run any Python code.
  for (const auto& work : WorkList(*unfinished)) {
    if (work->HasEnded()) std::erase(*unfinished, work);
  }
  if (!event.work->HasEnded()) unfinished->push_back(event.work);
}

}  // namespace

void DefineExit(nb::module_& module) {
  module.def("await_at_exit", &AwaitAtExit, nb::arg("event"),
             "Makes the process wait for the event if it exits with status 0. "
             "The event's work must need nothing more from Python.");
}

}  // namespace coterie::python
