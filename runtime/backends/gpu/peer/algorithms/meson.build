# The algorithms of the peer backend. Each is the file NAME.cc in this folder, and
# this is the only list of them.
#
# A file that has kernels of its own is also compiled by nvcc, and by the emulated
# driver, with COTERIE_KERNEL defined. direct.cc shows how to divide such a file.
peer_algorithms = {
  'channel': {'has_kernels': true},
  'direct': {'has_kernels': true},
  'multimem': {'has_kernels': true},
  'norm_direct': {},
  'norm_direct_split': {},
  'norm_packets': {'has_kernels': true},
  'norm_two_shot': {'has_kernels': true},
  'norm_two_shot_split': {'has_kernels': true},
  'one_shot': {},
  'packets': {},
  'two_shot': {},
  'two_shot_packets': {},
}

kernel_includes = ''
foreach name, traits : peer_algorithms
  algorithm_sources += files(name + '.cc')
  if traits.get('has_kernels', false)
    kernel_includes += f'#include "runtime/backends/gpu/peer/algorithms/@name@.cc"\n'
  endif
endforeach
configure_file(
  input: 'kernel_list.inc.in',
  output: 'kernel_list.inc',
  configuration: {'includes': kernel_includes},
)
