/* Users compile these layouts into their kernels, so no field may move. A new
 * one goes at a struct's end, here too, and raises the version. Strict C99. */
#include "coterie/kernel_abi.h"

/* After the header under test, which must stand alone. */
#include <stddef.h>

/* C99 has no static assertion, but refuses an array of negative size. */
#define REQUIRE(name, condition) extern char name[(condition) ? 1 : -1]
#define STRUCT(type, size) \
  REQUIRE(size_of_##type, sizeof(Coterie_Kernel##type) == (size))
#define FIELD(type, field, offset, size)                       \
  REQUIRE(place_of_##type##_##field,                           \
          offsetof(Coterie_Kernel##type, field) == (offset) && \
              sizeof(((Coterie_Kernel##type*)0)->field) == (size))

REQUIRE(version, COTERIE_KERNEL_ABI_VERSION == 1);

STRUCT(Window, 544);
FIELD(Window, version, 0, 4);
FIELD(Window, rank, 4, 4);
FIELD(Window, num_ranks, 8, 4);
FIELD(Window, size, 16, 8);
FIELD(Window, multicast, 24, 8);
FIELD(Window, peers, 32, 512);

STRUCT(Status, 16);
FIELD(Status, must_stop, 0, 4);
FIELD(Status, bad_barrier_index, 4, 4);
FIELD(Status, absent_ranks, 8, 8);

STRUCT(Barrier, 640);
FIELD(Barrier, count, 0, 8);
FIELD(Barrier, has_failed, 8, 8);
FIELD(Barrier, arrivals, 128, 512);

STRUCT(Communicator, 552);
FIELD(Communicator, version, 0, 4);
FIELD(Communicator, rank, 4, 4);
FIELD(Communicator, num_ranks, 8, 4);
FIELD(Communicator, barrier_count, 12, 4);
FIELD(Communicator, barrier_stride, 16, 8);
FIELD(Communicator, timeout_ns, 24, 8);
FIELD(Communicator, status, 32, 8);
FIELD(Communicator, barriers, 40, 512);

STRUCT(MetadataHeader, 24);
FIELD(MetadataHeader, rank, 0, 8);
FIELD(MetadataHeader, table, 8, 8);
FIELD(MetadataHeader, multicast, 16, 8);
