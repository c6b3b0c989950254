/* The limits of a collective program. A later release may raise a limit, but
 * never lowers it. */
#ifndef COTERIE_PROGRAM_LIMITS_H_
#define COTERIE_PROGRAM_LIMITS_H_

/* The newest format that this release reads. It reads every earlier one, and
 * writes the oldest that can hold the program. */
#define COTERIE_PROGRAM_FORMAT_VERSION 2

#define COTERIE_PROGRAM_MAX_BYTES (64 << 20)
#define COTERIE_PROGRAM_MAX_DEVICES (1 << 20)
#define COTERIE_PROGRAM_MAX_ALLOCATIONS (1 << 20)
#define COTERIE_PROGRAM_MAX_GROUPINGS (1 << 16)
#define COTERIE_PROGRAM_MAX_THUNKS (1 << 20)

/* Operands, parameters and buffer uses: in one thunk, and in the program. */
#define COTERIE_PROGRAM_MAX_THUNK_OPERANDS 4096
#define COTERIE_PROGRAM_MAX_OPERANDS (1 << 21)

/* Totals over the program. The ids are the members of replica groups, plus the
 * sources and targets of collectives. */
#define COTERIE_PROGRAM_MAX_REPLICA_GROUPS (1 << 21)
#define COTERIE_PROGRAM_MAX_IDS (1 << 24)

/* The bytes of an annotation, or of a callback's name. */
#define COTERIE_PROGRAM_MAX_NAME_BYTES 4096

#endif /* COTERIE_PROGRAM_LIMITS_H_ */
