// The plugin's failure callback, which queues notices for coterie/_failures.py.
#ifndef COTERIE_CLIENTS_PYTHON_NATIVE_FAILURE_QUEUE_H_
#define COTERIE_CLIENTS_PYTHON_NATIVE_FAILURE_QUEUE_H_

#include "coterie/coterie.hpp"

namespace coterie::python {

// Holds the failed call's stream until Python has acted on the notice. Its
// `user_arg` is the key of the client's FailureTracker. It never takes the GIL,
// whose holder may be waiting for that stream. It ends the process if Python's
// shutdown has gone too far to raise an exception.
void OnGpuFailure(Coterie_Failure_Args* failure) noexcept;

}  // namespace coterie::python

#endif  // COTERIE_CLIENTS_PYTHON_NATIVE_FAILURE_QUEUE_H_
