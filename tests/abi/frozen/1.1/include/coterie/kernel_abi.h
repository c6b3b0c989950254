/* The layouts that kernels read: what the plugin packs as kernel arguments on
 * "host", "peer" and "cuda". coterie/kernel.h is the way to use them.
 *
 * Users compile these into their kernels, so a struct only grows at its end,
 * and raises COTERIE_KERNEL_ABI_VERSION when it does. A kernel built for
 * version V works with any argument whose `version` is at least V: it takes the
 * first sizeof bytes of the argument.
 *
 * This is C99 without a single include, since NVRTC has none.
 */
#ifndef COTERIE_KERNEL_ABI_H_
#define COTERIE_KERNEL_ABI_H_

#define COTERIE_KERNEL_ABI_VERSION 2
#define COTERIE_KERNEL_MAX_RANKS 64

/* Symmetric memory, or a multimem. */
typedef struct Coterie_KernelWindow {
  int version;
  int rank;
  int num_ranks;
  int reserved;
  unsigned long long size; /* In bytes. */
  void* multimem_address;  /* Null without hardware multicast. */
  void* peer_addresses[COTERIE_KERNEL_MAX_RANKS];
} Coterie_KernelWindow;

/* In host memory: how kernels and the plugin tell each other of failure. */
typedef struct Coterie_KernelStatus {
  unsigned must_stop; /* Set by the plugin once the clique is poisoned. */
  /* Each of these is set, once, by a kernel that gives up. */
  unsigned has_bad_barrier_index;
  unsigned long long absent_ranks; /* Bit r is set if rank r was missing. */
  /* Since version 2. Set by the plugin under a CPU quota that spinning would
   * use up, so that a kernel on the CPU sleeps while it waits. */
  unsigned long long must_not_spin;
  /* Since version 2. Set by a kernel that gave up on a signal: first the
   * timeout that it had, and then (the signal's number + 1) * 2^32 + the rank
   * that it waited for. */
  unsigned long long signal_timeout_ns;
  unsigned long long late_signal;
  /* Since version 2. Set by a kernel that named a signal, a rank or a range
   * that does not exist. */
  unsigned long long has_bad_put_or_signal;
  /* Since version 2. A mask of the ranks whose signals the plugin's own kernel
   * has been awaiting for a while. */
  unsigned long long awaited_ranks;
} Coterie_KernelStatus;

/* One barrier on one rank. It takes `barrier_stride` bytes, which hold one
 * entry of `arrivals` for each rank of the clique. Its counts never wrap. */
typedef struct Coterie_KernelBarrier {
  unsigned long long count; /* How often this rank has arrived. */
  unsigned long long has_failed;
  unsigned long long padding[14];
  /* Rank r writes its own `count` into arrivals[r]. */
  unsigned long long arrivals[COTERIE_KERNEL_MAX_RANKS];
} Coterie_KernelBarrier;

/* A device communicator. */
typedef struct Coterie_KernelCommunicator {
  int version;
  int rank;
  int num_ranks;
  int barrier_count;
  unsigned long long barrier_stride;
  unsigned long long timeout_ns;
  Coterie_KernelStatus* status;
  void* barriers[COTERIE_KERNEL_MAX_RANKS]; /* Each rank's first barrier. */
} Coterie_KernelCommunicator;

/* Since version 2. One rank's counts of one signal with one peer. They may
 * wrap, so only their differences have meaning. This struct never grows. */
typedef struct Coterie_KernelSignalCounts {
  unsigned long long num_received; /* The peer writes its `num_sent` here. */
  unsigned long long padding[15];
  unsigned long long num_sent;     /* This rank's raises on the peer. */
  unsigned long long num_consumed; /* What this rank's waits have consumed. */
  unsigned long long more_padding[14];
} Coterie_KernelSignalCounts;

/* Since version 2. A set of signals. */
typedef struct Coterie_KernelSignals {
  int version;
  int rank;
  int num_ranks;
  int num_signals;
  unsigned long long timeout_ns;
  Coterie_KernelStatus* status;
  /* Rank r counts signal s with peer p in counts[r][s * num_ranks + p]. */
  Coterie_KernelSignalCounts* counts[COTERIE_KERNEL_MAX_RANKS];
} Coterie_KernelSignals;

/* The start of a block of kernel metadata, as OpenXLA lays it out. The table
 * follows at once. This struct never grows. */
typedef struct Coterie_KernelMetadataHeader {
  unsigned long long rank;
  void** table;           /* Parameter p on rank r is at [p * num_ranks + r]. */
  void* multimem_address; /* Null without hardware multicast. */
} Coterie_KernelMetadataHeader;

#endif /* COTERIE_KERNEL_ABI_H_ */
