runtime_test_sources += files(
  'default_tuning_test.cc',
  'explanation_test.cc',
)

fault_test_sources += files(
  'tuning_test.cc',
)
