unit_test = executable(
  'unit_test',
  'atomic_store_test.cc',
  'bootstrap_test.cc',
  'default_tuning_test.cc',
  'descriptor_socket_test.cc',
  'folder_lease_test.cc',
  'host_counters_test.cc',
  'posted_calls_test.cc',
  'reduce_test.cc',
  'wait_graph_test.cc',
  'writer_test.cc',
  with_cuda ? 'peer_plan_test.cc' : [],
  cpp_args: '-fno-strict-aliasing',
  dependencies: [runtime, test_support, gtest],
  override_options: unoptimized,
)
test('unit', unit_test, protocol: 'gtest', suite: ['unit', 'sanitize'], timeout: 300)

if with_cuda
  counter_wrap_test = executable(
    'counter_wrap_test',
    'counter_wrap_test.cc',
    cpp_args: '-fno-strict-aliasing',
    dependencies: [runtime, test_support, gtest, cpu_grid],
    override_options: unoptimized,
  )
  test(
    'counter_wrap',
    counter_wrap_test,
    protocol: 'gtest',
    suite: ['unit', 'sanitize'],
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 300,
  )
endif
