#include "formats/npy.hpp"

#include <aicf/sdk/tensor.hpp>

#include "formats/problem_spec.hpp"
#include "formats/tensor_file.hpp"
#include "support/messages.hpp"
#include "support/sample_op.hpp"
#include "support/scratch.hpp"

using namespace aicf::formats;
using namespace std::string_literals;
using aicf::test::Mentions;
using aicf::test::refusal_of;
using aicf::test::Scratch;
using Values = std::vector<double>;

namespace {

std::string npy(const std::string& dict, const std::string& data = "", int version = 1) {
  std::string file = "\x93NUMPY"s + static_cast<char>(version) + '\0';
  for (int i = 0; i < (version == 1 ? 2 : 4); ++i) file += static_cast<char>(dict.size() >> 8 * i);
  return file + dict + data;
}

std::string dict(const std::string& descr, const std::string& shape, bool fortran = false) {
  return "{'descr': '" + descr + "', 'fortran_order': " + (fortran ? "True" : "False") +
         ", 'shape': (" + shape + "), }   \n";
}

/// The values in row-major order of the operand PREFIX + file + SUFFIX.
Values values_of(const std::string& file, const std::string& prefix = "",
                 const std::string& suffix = "") {
  const Scratch scratch;
  const std::vector<std::string> words{prefix + scratch.write("a.npy", file) + suffix, "f32:1"};
  const TensorSpec spec =
      *aicf::formats::bind(parse_problem("test.op", words), aicf::test::sample_op()).inputs[0];
  std::vector<std::byte> data(storage_of(spec).bytes);
  read_file_data(spec, data);
  const aicf::TensorDesc tensor = describe(spec, data.data(), {});
  Values values(aicf::sdk::element_count(tensor));
  for (size_t i = 0; i < values.size(); ++i) values[i] = aicf::sdk::load(tensor, i);
  return values;
}

std::string npy_refusal(const std::string& file, const std::string& prefix = "") {
  return refusal_of([&] { values_of(file, prefix); });
}

std::string written(const char* layout, void* data) {
  std::ostringstream out;
  write_npy(out, describe(parse_tensor(layout), data, {}));
  return out.str();
}

}  // namespace

TEST_CASE("each version of the format is read") {
  for (const int version : {1, 2, 3}) {
    CHECK(values_of(npy(dict("|u1", "3,"), "\1\2\3", version)) == Values{1, 2, 3});
  }
  CHECK(npy_refusal(npy(dict("|u1", ""), "\1", 4)) == Mentions{"version 4.0"});
}

TEST_CASE("Fortran order and .T give the right element at each position") {
  const std::string data = "\1\2\3\4\5\6";
  CHECK(values_of(npy(dict("|u1", "2, 3", true), data)) == Values{1, 3, 5, 2, 4, 6});
  CHECK(values_of(npy(dict("|u1", "2, 3"), data), "", ".T") == Values{1, 4, 2, 5, 3, 6});
  CHECK(values_of(npy(dict("|u1", "2, 3", true), data), "", ".T") == Values{1, 2, 3, 4, 5, 6});
}

TEST_CASE("both byte orders are read") {
  CHECK(values_of(npy(dict("<f4", "1,"), "\0\0\xC0\x3F"s)) == Values{1.5});
  CHECK(values_of(npy(dict(">f4", "2,"), "\x3F\xC0\0\0\xC0\0\0\0"s)) == Values{1.5, -2});
  CHECK(values_of(npy(dict(">f2", "1,"), "\x3E\0"s)) == Values{1.5});
  CHECK(values_of(npy(dict(">i8", "1,"), "\0\0\0\0\0\0\1\2"s)) == Values{258});
}

TEST_CASE("rank 0, empty arrays and other writers' headers are read") {
  CHECK(values_of(npy(dict("|i1", ""), "\xFF")) == Values{-1});
  CHECK(values_of(npy(dict("<f8", "3, 0"))).empty());
  CHECK(values_of(npy(R"({"shape":(1L,2L),"fortran_order":False,"descr":"b1"})", "\1\0"s)) ==
        Values{1, 0});
}

TEST_CASE("raw bits take their type from the front, which never converts") {
  for (const char* descr : {"<u2", "<i2", "<V2", "|V2"}) {
    CHECK(values_of(npy(dict(descr, "1,"), "\xC0\x3F"), "bf16:") == Values{1.5});
  }
  CHECK(values_of(npy(dict("|u1", "1,"), "<"), "f8e4m3:") == Values{1.5});
  CHECK(values_of(npy(dict("<f1", "1,"), "<"), "f8e5m2:") == Values{1});
  CHECK(npy_refusal(npy(dict("|V2", "1,"), "ab")) == Mentions{"as in bf16:FILE.npy"});
  CHECK(npy_refusal(npy(dict("<f2", "1,"), "ab"), "bf16:") == Mentions{"it holds f16, not bf16"});
}

TEST_CASE("a file cut at any byte is refused") {
  const std::string file = npy(dict("<f4", "2,"), "12345678");
  CHECK(npy_refusal("") == Mentions{"a.npy: it is empty"});
  for (size_t length = 1; length < file.size(); ++length) {
    CHECK(npy_refusal(file.substr(0, length)) == Mentions{"a.npy: it is truncated"});
  }
}

TEST_CASE("what is not an array of numbers is refused with the reason") {
  CHECK(npy_refusal(npy(dict("|O", "1,"), "pickle..")) == Mentions{"Python objects"});
  CHECK(npy_refusal(npy(dict("<c8", "1,"), "12345678")) == Mentions{"'<c8' is not one of aicf's"});
  CHECK(npy_refusal(npy("{'descr': [('x', '<f4')]}")) == Mentions{"structured array"});
  CHECK(npy_refusal("PK\3\4 and so on") == Mentions{".npz"});
  CHECK(npy_refusal("1,2,3\n4,5,6\n") == Mentions{"not a .npy file"});
  CHECK(npy_refusal(npy("{'descr': '<f4'}")) == Mentions{"lacks"});
  CHECK(npy_refusal(npy(dict("<f4", "-1,"))) == Mentions{"expected a length"});
  CHECK(npy_refusal(npy(dict("<f4", "0,") + "x")) == Mentions{"expected nothing more"});
}

TEST_CASE("a header beyond the limits is refused before anything is allocated") {
  std::string ones;
  for (int i = 0; i < 65; ++i) ones += "1,";
  CHECK(npy_refusal(npy(dict("|u1", ones), "a")) == Mentions{"its rank is 65"});
  CHECK(npy_refusal("\x93NUMPY\2\0\xFF\xFF\xFF\xFF"s) == Mentions{"the limit is 65536"});
  CHECK(npy_refusal(npy(dict("<f8", "4294967296, 4294967296"))) == Mentions{"overflows"});
  CHECK(npy_refusal(npy(dict("<f8", "1000000, 1000000"))) == Mentions{"takes 8000000000000 bytes"});
}

TEST_CASE("a file that changes between its header and its data is refused") {
  const Scratch scratch;
  TensorSpec spec = parse_tensor("u8:2");
  spec.path = scratch.write("a.npy", npy(dict("|u1", "2,"), "ab"));
  scratch.write("a.npy", npy(dict("|u1", "1,"), "a"));
  std::vector<std::byte> data(2);
  CHECK(refusal_of([&] { read_file_data(spec, data); }) == Mentions{"has changed"});
}

TEST_CASE("any layout is written in C order, with its data on a 64-byte boundary") {
  float data[] = {0, 1, 2, 3, 4, 5};
  CHECK(written("f32:2x3", data).size() == 128 + sizeof data);
  CHECK(values_of(written("f32:2x3", data)) == Values{0, 1, 2, 3, 4, 5});
  CHECK(values_of(written("f32:2x3.T", data)) == Values{0, 3, 1, 4, 2, 5});
  CHECK(values_of(written("f32:2x2@0,-2", &data[5])) == Values{5, 3, 5, 3});
  CHECK(values_of(written("f32:scalar", &data[4])) == Values{4});
  CHECK(values_of(written("f32:2x0", nullptr)).empty());
  CHECK(written("bf16:3", data) ==
        Mentions{"'descr': '<u2', 'fortran_order': False, 'shape': (3,)"});
  CHECK(refusal_of([&] { written("i4:2", data); }) == Mentions{"cannot hold i4"});
}
