runtime_test_sources += files(
  'failure_alarm_test.cc',
  'failure_messages_test.cc',
  'posted_calls_test.cc',
  'wait_graph_test.cc',
)

fault_test_sources += files(
  'barrier_test.cc',
  'blame_test.cc',
  'calls_test.cc',
  'checks_test.cc',
  'flight_record_test.cc',
  'overlap_test.cc',
  'poison_test.cc',
  'put_across_cpu_machines_test.cc',
  'put_signal_failures_test.cc',
  'registration_test.cc',
  'rms_norm_failures_test.cc',
  'run_ahead_test.cc',
  'symmetric_calls_test.cc',
  'set_timeout_test.cc',
  'tagged_failures_test.cc',
  'wrong_data_test.cc',
)

subdir('chaos')
