aicf_add_test(race SOURCES race_test.cpp bench_test.cpp tuner_test.cpp
              LIBRARIES aicf_harness aicf::sdk)
