// The fuzzers' properties on seeded mutations of their seeds, quick enough for every test run.
#include <doctest/doctest.h>

#include <set>
#include <vector>

#include "fuzz/targets.hpp"
#include "support/scratch.hpp"

namespace {

std::vector<std::string> seeds_of(const std::string& parser) {
  std::set<std::string> seeds;
  for (const auto& file : std::filesystem::directory_iterator(SEEDS "/" + parser)) {
    seeds.insert(aicf::test::contents_of(file.path().string()));
  }
  return {seeds.begin(), seeds.end()};
}

void mutate(std::string& text, const std::string& donor, std::mt19937& random) {
  const size_t at = random() % (text.size() + 1);
  const size_t length = 1 + random() % 8;
  const size_t from = random() % donor.size();
  switch (random() % 5) {
    case 0: text.erase(at, length); break;
    case 1: text.insert(at, donor, from, length); break;
    case 2: text.replace(at, 1, donor, from, 1); break;
    case 3: text.insert(at, std::to_string(uint64_t{1} << (length * 8 - 1))); break;
    default: text.replace(at, 1, 1, static_cast<char>(random())); break;
  }
}

void check_mutants(const std::string& parser, bool (*target)(std::string_view),
                   int mutants = 20000) {
  const std::vector<std::string> seeds = seeds_of(parser);
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed): the same mutants in every run
  int accepted = 0;
  for (int i = 0; i < mutants; ++i) {
    std::string text = seeds[i % seeds.size()];
    for (int edits = i < std::ssize(seeds) ? 0 : 1 + i % 3; edits > 0; --edits) {
      mutate(text, seeds[random() % seeds.size()], random);
    }
    try {
      accepted += target(text) ? 1 : 0;
    } catch (const std::exception& error) {
      FAIL("mutant " << i << " broke \"" << std::string(error.what()) << "\":\n" << text);
    }
  }
  // The mutants must reach both sides of the parser.
  CHECK(accepted > mutants / 100);
  CHECK(accepted < mutants / 2);
}

}  // namespace

TEST_CASE("any input line is refused or reads back") { check_mutants("input", aicf::fuzz::input); }
TEST_CASE("any manifest is refused or is sound") {
  check_mutants("manifest", aicf::fuzz::manifest);
}
TEST_CASE("any .npy file is refused or reads back") { check_mutants("npy", aicf::fuzz::npy); }
TEST_CASE("any .safetensors file is refused or holds its tensor") {
  check_mutants("safetensors", aicf::fuzz::safetensors);
}
TEST_CASE("any model's config is refused or gives a workload") {
  check_mutants("model_config", aicf::fuzz::model_config, 2000);
}
TEST_CASE("any workload is refused or reads back") {
  check_mutants("workload", aicf::fuzz::workload);
}
