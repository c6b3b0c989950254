runtime_test_sources += files('network_store_test.cc', 'pmix_api_test.cc')

pmix = dependency('pmix', method: 'pkg-config', required: false, include_type: 'system')
pmix_headers = pmix.partial_dependency(compile_args: true)
