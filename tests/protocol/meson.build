# The fingerprint of what ranks exchange. See docs/releasing.md.

# fingerprint.py reads the layouts from this library's debug information.
shared_layouts = static_library(
  'shared_layouts',
  'shared_layouts.cc',
  cpp_args: ['-g', '-fno-access-control'],
  dependencies: [runtime, cuda_headers],
  override_options: unoptimized + ['unity=off'],
)
record_protocol = executable(
  'record_protocol',
  'algorithm_choices.cc',
  'record_protocol.cc',
  'store_usage.cc',
  dependencies: [runtime, test_support],
  link_with: shared_layouts,
  override_options: unoptimized,
)
fingerprint_args = [files('fingerprint.py'), record_protocol, shared_layouts]

test(
  'protocol_fingerprint',
  python3,
  args: fingerprint_args,
  suite: 'protocol',
  env: plugin_test_env,
  depends: plugin_test_depends,
  timeout: 300,
)
test('protocol_rules', python3, args: files('fingerprint_test.py'), suite: 'protocol')
run_target(
  'renew-protocol',
  command: [python3, fingerprint_args, '--renew'],
  env: plugin_test_env,
  depends: plugin_test_depends,
)
