abi_tests = {
  'abi': executable(
    'abi_test',
    'bad_arguments_test.cc',
    'bad_groups_test.cc',
    'c99_headers.c',
    'client_test.cc',
    'clique_test.cc',
    'cpp_header_test.cc',
    'damaged_store_test.cc',
    'every_function_test.cc',
    'host_clique.cc',
    'kernel_handles_test.cc',
    'lifetime_test.cc',
    'loader_test.cc',
    'sample_calls.cc',
    'store_test.cc',
    c_args: strict_c99,
    dependencies: rank_test_main,
    link_with: static_library('first_sizes', 'first_sizes.cc', include_directories: source_root),
    override_options: unoptimized,
  ),
}
if not sanitized
  abi_tests += {
    'allocation': executable(
      'allocation_test',
      'allocation_test.cc',
      dependencies: rank_test_main,
      override_options: unoptimized,
    ),
  }
endif

foreach name, program : abi_tests
  test(
    name,
    program,
    protocol: 'gtest',
    suite: ['abi', 'sanitize'],
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 300,
  )
endforeach

# The sanitizers cannot follow these forks, filters and hidden mounts.
process_test = executable(
  'process_test',
  'fork_and_exit_test.cc',
  'host_clique.cc',
  'load_order_test.cc',
  'plugin_copy.cc',
  'sandbox_test.cc',
  'tagged_exit_test.cc',
  dependencies: rank_test_main,
  override_options: unoptimized,
)
test(
  'abi_process',
  process_test,
  protocol: 'gtest',
  suite: ['abi', 'waiting'],
  env: plugin_test_env,
  depends: plugin_test_depends,
  timeout: 300,
)

# Each of these changes its process for good, and so runs in a forked child.
if not sanitized
  test(
    'abi_surroundings',
    executable(
      'surroundings_test',
      'host_clique.cc',
      'quota_test.cc',
      with_cuda ? ['profile_range_test.cc', 'shared_polling_test.cc'] : [],
      dependencies: [test_support, gtest],
      export_dynamic: true,
      override_options: unoptimized + ['unity=off'],
    ),
    protocol: 'gtest',
    suite: 'abi',
    env: plugin_test_env,
    depends: plugin_test_depends,
    timeout: 120,
  )
endif

# These fork too, but load the plugin first, which the tests above must not.
test(
  'abi_jobs',
  executable(
    'jobs_test',
    'host_clique.cc',
    'job_identity_test.cc',
    'rendezvous_test.cc',
    'stalled_store_test.cc',
    'store_load_test.cc',
    dependencies: [test_support, gtest],
    override_options: unoptimized,
  ),
  protocol: 'gtest',
  suite: ['abi', 'waiting'],
  env: plugin_test_env,
  depends: plugin,
  timeout: 300,
)

next_protocol = shared_module(
  'next_protocol',
  '../support/next_protocol.cc',
  objects: plugin.extract_all_objects(recursive: false),
  dependencies: runtime,
  link_args: plugin_link_args,
)
protocol_env = plugin_test_env
protocol_env.set('COTERIE_TEST_NEXT_PROTOCOL', next_protocol.full_path())
test(
  'abi_protocol',
  executable(
    'protocol_test',
    'host_clique.cc',
    'plugin_copy.cc',
    'protocol_test.cc',
    dependencies: [test_support, gtest],
    override_options: unoptimized,
  ),
  protocol: 'gtest',
  suite: ['abi', 'sanitize'],
  env: protocol_env,
  depends: [plugin, next_protocol],
  timeout: 300,
)

binary_env = plugin_test_env
if is_release
  binary_env.set('COTERIE_TEST_RELEASE_COMMAND', coterie_command.full_path())
  binary_env.set('COTERIE_TEST_KERNELS', get_option('kernels'))
  binary_env.set('COTERIE_TEST_FATBINS', with_cuda ? kernels_folder : '')
endif
test(
  'binary',
  python3,
  args: files('binary_test.py'),
  suite: 'abi',
  env: binary_env,
  depends: [plugin, coterie_command],
)
