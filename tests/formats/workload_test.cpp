#include "formats/workload.hpp"

#include "support/messages.hpp"
#include "support/scratch.hpp"

using namespace aicf::formats;
using namespace aicf::test;

namespace {

std::vector<WorkloadCase> parse(const std::string& text) {
  return parse_workload(text, "/w/a.toml");
}

std::string workload_refusal(const std::string& text) {
  return refusal_of([&] { parse(text); });
}

std::string relu_with(const std::string& more) {
  return "[[case]]\nop = 'relu'\ninputs = ['f32:4']\n" + more;
}

}  // namespace

TEST_CASE("a case has a problem, a name, a count and a place") {
  const auto cases = parse(R"(version = 1
[[case]]
op = "gemm"
inputs = ["bf16:8x4", "bf16:2x4.T", "bias=data/b.npy"]
attrs = { mode = "gelu", alpha = 0.5, axis = -1, flag = true, order = [1, 0] }
name = "up"
count = 32
)" + relu_with(""));
  REQUIRE(cases.size() == 2);
  CHECK(to_string(cases[0].problem) == "gemm bf16:8x4 bf16:2x4.T bias=" + rooted("/w/data/b.npy") +
                                           " mode=gelu alpha=0.5 axis=-1 flag=true order=1,0");
  CHECK(cases[0].name == "up");
  CHECK(cases[0].count == 32);
  CHECK(cases[1].count == 1);
  CHECK(cases[1].where == "/w/a.toml:8");
  CHECK(parse("").empty());
}

TEST_CASE("CRLF, a byte-order mark, inline tables and dotted keys give the same case") {
  for (const char* text :
       {"\xEF\xBB\xBF[[case]]\r\nop = 'relu'\r\ninputs = [\r\n ' f32:4 ',\r\n]\r\nattrs.a = 1\r\n",
        "case = [{ op = 'relu', inputs = ['f32:4'], attrs = { a = 1 } }]",
        "[[case]]\nop = 'relu'\ninputs = ['f32:4']\n[case.attrs]\na = 1"}) {
    CHECK(to_string(parse(text).at(0).problem) == "relu f32:4 a=1");
  }
}

TEST_CASE("a mistake in a workload is refused with its line") {
  CHECK(workload_refusal(relu_with("atrs = {}")) ==
        "/w/a.toml:4: unknown key 'atrs'; did you mean 'attrs'?");
  CHECK(workload_refusal("[[cases]]") == Mentions{":1: unknown key 'cases'; did you mean 'case'?"});
  CHECK(workload_refusal("[case]") == Mentions{"as [[case]] makes"});
  CHECK(workload_refusal("\n[[case]]\ninputs = []") ==
        Mentions{":2: this case needs the key 'op'"});
  CHECK(workload_refusal("[[case]]\nop = 'a'\ninputs = [\n'f32:4x']") ==
        Mentions{":4: operand 'f32:4x'"});
  CHECK(workload_refusal("[[case]]\nop = 'a'\ninputs = [4]") ==
        Mentions{"each element of 'inputs'"});
  CHECK(workload_refusal(relu_with("count = 0")) == Mentions{":4: 'count' must be at least 1"});
  CHECK(workload_refusal(relu_with("attrs.a.b = 1")) == Mentions{":4: 'a' must be a number"});
  CHECK(workload_refusal("version = 2\nnew = 1") == Mentions{"has version 2"});
}

TEST_CASE("a workload beyond the size limit is refused") {
  const Scratch scratch;
  const std::string path = scratch.write("a.toml", "");
  std::filesystem::resize_file(to_path(path), kMaxWorkloadBytes + 1);
  CHECK(refusal_of([&] { read_workload(path); }) == Mentions{"larger than the limit"});
}

TEST_CASE("what is written reads back the same") {
  const std::vector<WorkloadCase> cases{
      {.problem = parse_sample("a.b", "f32:2@-1 out=@a x=1e-05 y=-0 z=007 e=relu f=nan l= n=1,2"),
       .name = "\"größe\"\n\\",
       .count = 7}};
  const auto read = parse(format_workload(cases));
  REQUIRE(read.size() == 1);
  CHECK(read[0].problem == cases[0].problem);
  CHECK(read[0].name == cases[0].name);
  CHECK(read[0].count == 7);
}

TEST_CASE("merging adds the counts of equal problems, and keeps the others") {
  const auto entry = [](const char* line, int64_t count) {
    return WorkloadCase{.problem = parse_sample("op", line), .count = count};
  };
  std::vector cases{entry("f32:1 f32:2 x=1 y=2", 2), entry("f32:3", INT64_MAX)};
  merge_workload(cases, std::vector{entry("f32:2 f32:1 x=1 y=2", 1),
                                    entry("f32:1 f32:2 y=2 x=1", 3), entry("f32:3", 1)});
  REQUIRE(cases.size() == 3);
  CHECK(cases[0].count == 5);
  CHECK(cases[1].count == INT64_MAX);
  CHECK(cases[2].count == 1);
}
