// Puts a test's process on one of several emulated machines.
#ifndef COTERIE_TESTS_SUPPORT_MACHINES_H_
#define COTERIE_TESTS_SUPPORT_MACHINES_H_

#include <string>

namespace coterie::test {

// Whether machines.py has given this test network namespaces.
bool HasNamespaces();

// Moves this process into the namespace of machine `index`, or without
// namespaces, gives it a machine_name. The process must have only one thread.
void EnterMachine(int index);

// Makes the switch drop all packets of a machine, or pass them again. The
// machine's own interface stays up. It needs namespaces, and must be called
// from outside the machines.
void SetLink(int machine, bool is_up);

// Empties every machine's ARP cache, so that Linux soon finds that a machine
// without a link cannot be reached. It has the same needs as SetLink.
void ForgetNeighbours();

}  // namespace coterie::test

#endif  // COTERIE_TESTS_SUPPORT_MACHINES_H_
