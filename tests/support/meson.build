# Tests spend their time in the plugin and in the loops of test_support, so
# optimizing them would only slow the build. Most of the remaining time goes to
# headers, so a unity build takes a whole program at once.
unoptimized = ['optimization=0', 'unity_size=40']

test_support = declare_dependency(
  link_with: static_library(
    'test_support',
    'call.cc',
    'channel.cc',
    'checked_call.cc',
    'checked_norm.cc',
    'put_ring.cc',
    'element_type.cc',
    'guarded_buffer.cc',
    'inputs.cc',
    'machines.cc',
    'map_store.cc',
    'program_spec.cc',
    'rank.cc',
    'rank_pool.cc',
    'reference.cc',
    'require.cc',
    'symmetric.cc',
    'target.cc',
    cpp_args: [
      test_support_args,
      # Its loops touch only a rank's private copies, where no race can be.
      '-fno-sanitize=thread',
      # Lets the compiler inline the helpers that those loops call for each element.
      '-fno-semantic-interposition',
      '-ftree-vectorize',
    ],
    override_options: ['optimization=' + (sanitized ? '1' : '2')],
    dependencies: client_common,
  ),
  compile_args: test_support_args,
  dependencies: client_common,
)

subdir('kernels')

# For programs with RANK_TESTs; see rank_test.h.
rank_test_main = declare_dependency(
  link_whole: static_library(
    'rank_test_main',
    'rank_test_main.cc',
    dependencies: [test_support, gtest],
    override_options: unoptimized,
  ),
  dependencies: [test_support, gtest],
)

machines_script = meson.current_source_dir() / 'machines.py'

# Gives a test the plugin, and the emulated GPU and NCCL.
plugin_test_env = environment({'COTERIE_PLUGIN': plugin.full_path()})
plugin_test_env.prepend('LD_LIBRARY_PATH', fakes_directory)
# The caller's settings for the machine's own GPUs must not reach the emulated ones.
plugin_test_env.set('CUDA_VISIBLE_DEVICES', '0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15')
plugin_test_env.set('NCCL_P2P_DISABLE', '0')
plugin_test_env.set('NCCL_P2P_LEVEL', 'SYS')
plugin_test_depends = [plugin, fakes]
