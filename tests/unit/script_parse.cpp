#define DOCTEST_CONFIG_IMPLEMENT_WITH_MAIN
#include <doctest/doctest.h>

#include <random>

#include "script_grammar.hpp"

namespace script_test {
namespace {

using cuconform::hex;
using namespace cuconform::script;

std::vector<Program> parsed(const std::string& source) { return parse(source, grammar(), {}); }

std::string kernel_of(const std::string& parameters) {
  return "ptx\n.version 6.0\n.target sm_50\n.entry k(" + parameters + ") { ret; }\nend\n";
}

std::string mistake_in(const std::string& source) {
  try {
    parsed(source);
  } catch (const Error& error) {
    return cuconform::text("{}:{}: {}", error.location.line, error.location.column, error.what());
  }
  return "no mistake";
}

Datum argument_from(const std::string& written) {
  DataParser parser({.find_buffer = [](const std::string&) { return nullptr; },
                     .buffer_names = [] { return cuconform::Words(); },
                     .term = [](Cursor&) { return nullptr; }});
  Cursor cursor({written, 1, {}});
  std::vector<Datum> arguments;
  parser.arguments(cursor, arguments);
  cursor.expect_end();
  return arguments.at(0);
}

std::string bytes_of(const std::string& written, std::uint64_t seed = 0) {
  const Datum datum = argument_from(written);
  Bytes bytes(datum.size);
  datum.write(bytes, {nullptr, seed});
  return hex(bytes);
}

TEST_CASE("values are laid out by the documented rule, with poison for padding") {
  CHECK(bytes_of("s16 -2") == "feff");
  CHECK(bytes_of("f32 1.5") == "0000c03f");
  CHECK(bytes_of("f32 0x7fc00001") == "0100c07f");
  CHECK(bytes_of("u8[3] iota 254") == "feff00");
  CHECK(bytes_of("{u8 1, u16 2, u8 3}") == "01cd020003cd");
  CHECK(bytes_of("{u8 1, {u8 2, u32 3}}") == "01cdcdcd02cdcdcd03000000");
  CHECK(bytes_of("{u8 1, u8x3 2 3 4, u8x2 5 6}") == "010203040506");
  CHECK(bytes_of("{u8 1} align 4") == "01cdcdcd");
  CHECK(bytes_of("{2 x u8 7}") == "0707");
  CHECK(argument_from("f64x4 0").alignment == 16);
  CHECK(argument_from("f64x3 0").alignment == 8);
}

TEST_CASE("a pattern depends on its seed and on the variant") {
  CHECK(bytes_of("bytes[16] pattern 1") == bytes_of("bytes[16] pattern 1"));
  CHECK(bytes_of("bytes[16] pattern 1") != bytes_of("bytes[16] pattern 2"));
  CHECK(bytes_of("bytes[16] pattern 1", 0) != bytes_of("bytes[16] pattern 1", 1));
}

TEST_CASE("showing a value and reading it back keeps every bit") {
  std::mt19937_64 random(1);
  for (const std::string& name : cuconform::script::scalar_names()) {
    const Scalar& type = *find_scalar(name);
    for (int i = 0; i < 500; ++i) {
      const std::uint64_t bits = random() >> (64 - 8 * type.size) >> (i % 3 == 0 ? i % 64 : 0);
      REQUIRE(type.parse({type.show(bits), {}}) == bits);
    }
  }
}

TEST_CASE("vary crosses its values, and only a table's leading columns are axes") {
  const auto programs = parsed(
      "vary m in @memory\nvary n v in\n 1 \"7\"\n 2 \"7 8\"\nend\n$m b u8[$n] = $v  # $comment");
  REQUIRE(programs.size() == 4);
  CHECK(programs[3].choice.axes == Bindings{{"m", "mapped"}, {"n", "2"}});
  CHECK(programs[3].choice.defines.at("v") == "7 8");
  CHECK(programs[3].statements[0].verb == "mapped");
}

TEST_CASE("repeat and threads unroll, also inside PTX, where a bare $ is left alone") {
  const auto programs = parsed(
      "ptx\n.version 6.0 .target sm_50 .entry k(\nrepeat 3 as i\n.param .u8 $p${i},\nend\n"
      ".param .u8 last) {}\nend\nthreads 2 as t\nlaunch k(4 x u8 $t)\nend");
  CHECK(programs[0].modules[0]->kernels[0].parameters[2].name == "$p2");
  CHECK(programs[0].statements[1].get<Block>("body")[1].word("name") == "t1");
}

TEST_CASE("a use stands for the lines of a definition, which a varied value may choose") {
  const auto programs = parsed(
      "vary m in one two\nuse $m\ndefine one\nuse buffer a \"1 2\"\nend\n"
      "define two\nuse one\nuse buffer $m 3\nend\n"
      "define buffer name values\ndevice $name u8[2] = $values\nend");
  CHECK(programs[0].statements.size() == 1);
  REQUIRE(programs[1].statements.size() == 2);
  CHECK(programs[1].statements[1].word("name") == "two");
  CHECK(programs[1].statements[1].location.line == 11);
}

TEST_CASE("a pointer's .align does not move the parameter") {
  CHECK(mistake_in(kernel_of(".param .u64 .ptr.global.align 64 p") + "launch k(null)") ==
        "no mistake");
}

TEST_CASE("a mistake is named with its line, column and cause") {
  const std::string k = kernel_of(".param .u32 n");
  const std::vector<std::pair<std::string, std::string>> examples{
      {"\n  prnit x", "2:3: unknown verb 'prnit'; did you mean 'print'?"},
      {"device out u32\nprint outt", "2:7: unknown buffer 'outt'; did you mean 'out'?"},
      {"device out u32[2]\nprint out[2]", "2:11: 'out[2]' is empty or outside 'out'"},
      {"device out u33", "1:12: unknown type 'u33'; did you mean 'u32'?"},
      {"device out u8 = 256", "1:17: '256' is not a value that fits in u8"},
      {"device out s8 = -129", "1:17: '-129' is not a value that fits in s8"},
      {"device out u8[3] = 1 2", "1:20: 2 values for 3 elements"},
      {"device a u8\ndevice a u8", "2:8: 'a' is a buffer already"},
      {"device a u8\nset a = 1", "2:5: 'a' is device memory"},
      {"device a u8\nprint a indexd", "2:9: unexpected 'indexd'; did you mean 'indexed'?"},
      {"stream default blocking", "1:8: 'default' is a stream already"},
      {"vary long_name in a\ndevice $long_name u9", "2:19: unknown type 'u9'"},
      {"vary size in 1\ndevice a u8[$sise]", "2:13: unknown variable 'sise'; did you mean 'size'?"},
      {"vary size in 1 2\ndevice a u8", "1:1: no statement uses $size"},
      {"vary size in 1 1", "1:1: this 'vary' lists the same value twice"},
      {"vary args in extra", "1:1: every case varies 'args' already"},
      {"vary context in primery", "1:1: unknown context 'primery'; did you mean 'primary'?"},
      {"vary a b in\n1\nend", "2:1: this row has 1 values for 2 columns"},
      {"repeat 2\ndevice a u8", "1:1: this 'repeat' has no 'end'"},
      {"define fill\nend\nuse fil", "3:5: unknown definition 'fil'; did you mean 'fill'?"},
      {"define a n\nend\nuse a", "3:6: expected a value for $n"},
      {"define a\nend\nuse a 1", "3:7: "},
      {"define a\nend\ndefine a\nend", "3:8: 'a' is defined twice"},
      {"define a\nend\ndevice b u8", "1:8: no statement uses 'a'"},
      {"define a\nuse a\nend\nuse a", "2:5: uses nest deeper than 32"},
      {"define a\ndevice b$k u8\nend\nrepeat 1 as k\nuse a\nend", "2:9: unknown variable 'k'"},
      {"vary n in 1\ndefine a n\nend\nuse a $n", "2:8: 'n' is in use already"},
      {"end", "1:1: this 'end' closes nothing"},
      {"only a in b because \"why", "1:21: this quotation mark is never closed"},
      {k + "launch k()", "6:8: 'k' takes 1 arguments, not 0"},
      {k + "launch k(5)", "6:10: a value needs its type"},
      {k + "launch k(u64 5)", "6:10: u64 has 8 bytes aligned to 8, but parameter 'n' has 4"},
      {k + "launch k(f32 5)", "6:10: parameter 'n' is u32, not f32"},
      {k + "try launch k(u32 5) on defualt",
       "6:24: unknown stream 'defualt'; did you mean 'default'?"},
      {"repeat 1000\nrepeat 1000\nrepeat 1000\nend\nend\nend",
       "3:1: the case expands to more than"},
      {"device a u8[1000000000]\ndevice b u8[1000000000]", "2:8: the buffers are larger than"},
      {k + "launch k(" + std::string(100, '{'), "6:43: structs nest deeper than 32"},
  };
  for (const auto& [source, start] : examples) {
    CHECK(mistake_in(source).substr(0, start.size()) == start);
  }
}

TEST_CASE("any edit of a case gives programs or a located mistake") {
  const std::string original = "vary n t in\n1 u8\n2 s8\nend\n" +
                               kernel_of(".param .u64 p, .param .align 4 .b8 s[8]") +
                               "mapped out $t[4] = iota\nthreads 2 as i\nrepeat $n\n"
                               "try launch k(out[1:3], {u8 $i, f32 1.5}) grid 1 "
                               "2\nend\nend\nthread main: print out indexed\n";
  REQUIRE(parsed(original).size() == 2);
  std::mt19937 random(2);
  int refused = 0;
  for (int i = 0; i < 1500; ++i) {
    std::string source = original;
    source.replace(random() % source.size(), random() % 4, original, random() % original.size(),
                   random() % 6);
    try {
      for (const Program& program : parsed(source)) write_all_values(program);
    } catch (const Error& error) {
      ++refused;
      REQUIRE(error.location.line >= 1);
      REQUIRE(error.location.line <= std::count(source.begin(), source.end(), '\n') + 1);
      REQUIRE(error.location.column >= 1);
    }
  }
  CHECK(refused > 500);
}

}  // namespace
}  // namespace script_test
