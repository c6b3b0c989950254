runtime_test_sources += files(
  'atomic_store_test.cc',
  'logger_test.cc',
)
