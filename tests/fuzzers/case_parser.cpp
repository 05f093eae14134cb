// libFuzzer target: any text gives checked programs or an Error, and nothing else.
#include "../unit/script_grammar.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::string source(data, data + size);
  try {
    for (const auto& program : cuconform::script::parse(source, script_test::grammar(), {})) {
      script_test::write_all_values(program);
    }
  } catch (const cuconform::script::Error&) {
    return 0;
  }
  return 0;
}
