aicf_add_test(race SOURCES race_test.cpp bench_test.cpp tuner_test.cpp
              LIBRARIES aicf_harness aicf::sdk)
aicf_add_test(race_gpu SOURCES gpu_test.cpp LIBRARIES aicf_harness aicf::sdk GPU)
