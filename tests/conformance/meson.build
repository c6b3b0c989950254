conformance_test = executable(
  'conformance_test',
  'call_lists.cc',
  'caller_test.cc',
  'collectives_test.cc',
  'concurrent_streams_test.cc',
  'device_communicator_test.cc',
  'groups_test.cc',
  'harness_test.cc',
  'huge_counts_test.cc',
  'kernel_handles_test.cc',
  'kernel_metadata_test.cc',
  'multimem_registry_test.cc',
  'multimem_test.cc',
  'ordering_test.cc',
  'point_to_point_test.cc',
  'reference_test.cc',
  'sweep.cc',
  'symmetric_collectives_test.cc',
  'symmetric_memory_test.cc',
  with_cuda ? 'virtual_memory_test.cc' : [],
  dependencies: [rank_test_main, test_kernels, cuda_headers],
  override_options: unoptimized,
)

foreach part : ['Reference', 'host', 'peer', 'nccl', 'cuda']
  test(
    'conformance_' + part.to_lower(),
    conformance_test,
    args: '--gtest_filter=@0@*'.format(part),
    protocol: 'gtest',
    suite: ['conformance', 'sanitize'],
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 600,
  )
endforeach

# The emulated GPU again, now one for each rank and with multicast between them.
if with_cuda
  multicast_env = plugin_test_env
  multicast_env.set('FAKE_CUDA_DEVICES', '3')
  multicast_env.set('FAKE_CUDA_MULTICAST', '64')
  test(
    'conformance_multicast',
    conformance_test,
    args: '--gtest_filter=peer*_3.*Multimem*:peer*_3.*Regist*:peer*_3.*Metadata*',
    protocol: 'gtest',
    suite: 'conformance',
    env: multicast_env,
    depends: plugin_test_depends,
    timeout: 300,
  )
endif
