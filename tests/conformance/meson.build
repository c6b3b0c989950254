conformance_test = executable(
  'conformance_test',
  'algorithms_test.cc',
  'call_lists.cc',
  'caller_test.cc',
  'collectives_test.cc',
  'completion_test.cc',
  'concurrent_streams_test.cc',
  'device_communicator_test.cc',
  'get_route_test.cc',
  'groups_test.cc',
  'harness_test.cc',
  'huge_counts_test.cc',
  'kernel_handles_test.cc',
  'kernel_metadata_test.cc',
  'multimem_registry_test.cc',
  'multimem_test.cc',
  'network_test.cc',
  'ordering_test.cc',
  'point_to_point_test.cc',
  'put_signal_test.cc',
  'reference_test.cc',
  'rms_norm_test.cc',
  'sweep.cc',
  'symmetric_collectives_test.cc',
  'symmetric_memory_test.cc',
  'tagged_test.cc',
  'uneven_test.cc',
  with_cuda ? ['gpu_footprint_test.cc', 'graph_shape_test.cc', 'machine_test.cc', 'routing_test.cc', 'virtual_memory_test.cc'] : [],
  dependencies: [rank_test_main, test_kernels, cuda_headers],
  override_options: unoptimized,
)

foreach part : ['Reference', 'host', 'peer', 'nccl', 'cuda']
  test(
    'conformance_' + part.to_lower(),
    conformance_test,
    args: '--gtest_filter=@0@*'.format(part),
    protocol: 'gtest',
    suite: ['conformance'] + (part in ['Reference', 'host'] ? ['sanitize'] : sanitize_gpu),
    env: plugin_test_env,
    depends: plugin_test_depends,
    priority: part in ['host', 'peer'] ? 2 : 1,
    timeout: 600,
  )
endforeach

# The suite `forced` is the whole suite again, with each algorithm forced where it exists.
# It runs only when named, since the cases Forced* already try each algorithm. In each
# list the GPU backend comes last.
forced_backends = {'nccl': ['cuda']}
foreach backend, algorithms : {'host': host_algorithms, 'peer': peer_algorithms.keys()}
  foreach algorithm : algorithms
    # Transfers take `channel` without being forced to. rms_norm_test.cc forces the
    # algorithms that serve only its operation.
    if algorithm != 'channel' and not algorithm.startswith('norm_')
      forced_backends += {algorithm: forced_backends.get(algorithm, []) + [backend]}
    endif
  endforeach
endforeach
foreach algorithm, backends : forced_backends
  forced_env = plugin_test_env
  forced_env.set('COTERIE_ALGORITHM', algorithm)
  filters = []
  foreach backend : backends
    filters += backend + '_threads_3.*'
  endforeach
  test(
    'conformance_forced_' + algorithm,
    conformance_test,
    # Those left out force an algorithm of their own.
    args: '--gtest_filter=@0@-*.Forced*'.format(':'.join(filters)),
    protocol: 'gtest',
    suite: ['forced', 'exhaustive'],
    env: forced_env,
    depends: plugin_test_depends,
    timeout: 300,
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
    args: '--gtest_filter=peer*_3.*Multimem*:peer*_3.*Regist*:peer*_3.*Metadata*:cuda_threads_3.*Group*:cuda_threads_3.*Spans*:cuda_threads_3.*Every*',
    protocol: 'gtest',
    suite: 'conformance',
    env: multicast_env,
    depends: plugin_test_depends,
    timeout: 300,
  )
endif

# With an emulated GPU for each rank, the default rules are those of separate
# GPUs, and `cuda` uses both `peer` and NCCL.
if with_cuda
  separate_env = plugin_test_env
  separate_env.set('FAKE_CUDA_DEVICES', '16')
  foreach name, part : {
    'routes': {'filter': '*.RoutesAlternate*', 'suites': ['sanitize']},
    'separate_gpus': {
      'filter': 'cuda_threads_3.*:peer_threads_16.Handles*:peer_threads_16.Skewed*-*.RoutesAlternate*:*.Forced*',
      'suites': [],
    },
  }
    test(
      'conformance_' + name,
      conformance_test,
      args: '--gtest_filter=' + part['filter'],
      protocol: 'gtest',
      suite: ['conformance'] + part['suites'],
      env: separate_env,
      depends: plugin_test_depends,
      timeout: 300,
    )
  endforeach
endif

# A sample of the suite on the kinds of machine that users have. With
# COTERIE_TEST_GPU_PER_PROCESS, each process sees only its own GPU. In a container
# NVML too shows only that GPU.
if with_cuda
  sample = ['AGroupExchanges', 'GraphsReplay', 'NestedGroups', 'SymmetricMemoryDescribes']
  foreach name, machine : {
    'nvswitch': ['nvswitch', 'nvlink', ''],
    'pcie': ['pcie', 'pcie', ''],
    'gpu_per_process': ['nvswitch', 'nvlink', 'CUDA_VISIBLE_DEVICES'],
    'nvswitch_containers': ['nvswitch', 'nvlink', 'FAKE_CUDA_CONTAINER'],
    'nvlink_containers': ['nvlink', 'nvlink', 'FAKE_CUDA_CONTAINER'],
    'pcie_containers': ['pcie_switch', 'pcie', 'FAKE_CUDA_CONTAINER'],
  }
    machine_env = plugin_test_env
    machine_env.set('FAKE_CUDA_DEVICES', '4')
    machine_env.set('FAKE_CUDA_MULTICAST', '64')
    machine_env.set('FAKE_CUDA_LINKS', machine[0])
    machine_env.set('COTERIE_TEST_MACHINE', machine[1])
    ranks = 'threads'
    if machine[2] != ''
      machine_env.set('COTERIE_TEST_GPU_PER_PROCESS', machine[2])
      ranks = 'processes'
    endif
    filters = [f'*_@ranks@_3.Machine*']
    if not name.endswith('containers')
      foreach prefix : sample + ['EveryOperationTakes', 'HardwareMultimem']
        filters += f'cuda_@ranks@_3.@prefix@*'
      endforeach
    endif
    test(
      'conformance_on_' + name,
      conformance_test,
      args: '--gtest_filter=' + ':'.join(filters),
      protocol: 'gtest',
      suite: 'conformance',
      env: machine_env,
      depends: plugin_test_depends,
      timeout: 300,
    )
  endforeach
endif
