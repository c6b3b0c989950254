#!/bin/sh
# Stands in for ssh among the machines of machines.py: on_machine.sh ADDRESS COMMAND...
# Each machine gets a host name of its own, by which MPI tells machines apart.
address=$1
shift
exec ip netns exec "$address" unshare --uts sh -c "hostname machine${address##*.} && $*"
