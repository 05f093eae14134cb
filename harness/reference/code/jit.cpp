#include "reference/code/jit.hpp"

#include <cstring>
#include <fstream>
#include <utility>

#include "reference/core/entry.hpp"
#include "reference/memory/memory.hpp"

namespace reference {
namespace {

// A "cubin" from the linker is its PTX texts, each behind this tag.
constexpr std::string_view kCubinTag = "\177cuconform reference cubin\n";
constexpr std::string_view kElfMagic = "\177ELF";
constexpr std::string_view kFatbinMagic = "\x50\xed\x55\xba";
constexpr unsigned kHighestOptimization = 4;

struct Linker : KnownBy<CUlinkState> {
  Jit jit;
  std::string cubin;
  std::string workspace = std::string(64 << 10, ' ');  // so that one which is leaked shows
};

CUresult parse_error_code(ptx::ParseError::Kind kind) {
  if (kind == ptx::ParseError::Kind::Unsupported) return CUDA_ERROR_NOT_SUPPORTED;
  if (kind == ptx::ParseError::Kind::VersionTooNew) return CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  return CUDA_ERROR_INVALID_PTX;
}

// A numeric option sits in the low bits of its pointer.
unsigned option_number(const void* value) { return static_cast<unsigned>(address_of(value)); }

void set_option_number(void** value, size_t number) {
  store_optional(value, reinterpret_cast<void*>(number));  // NOLINT(performance-no-int-to-ptr)
}

}  // namespace

std::string read_image(const char* path) {
  std::ifstream file(&deref(path), std::ios::binary);
  std::string image;
  std::getline(file, image, '\0');
  require(file.is_open() && !file.bad(), CUDA_ERROR_FILE_NOT_FOUND);
  require(!image.starts_with(kFatbinMagic), CUDA_ERROR_NO_BINARY_FOR_GPU);
  return image;
}

const void* unwrapped(const void* image) {
  const char* bytes = &deref(static_cast<const char*>(image));
  if (!std::string_view(bytes).starts_with(kFatbinMagic)) return image;
  struct {
    uint16_t kind, version;
    uint32_t header_size;
    uint64_t size;
    uint32_t compressed_size;
  } first{};
  constexpr size_t entries_at = 16;
  std::memcpy(&first, bytes + entries_at, sizeof first);
  const bool is_plain_ptx = first.kind == 1 && first.compressed_size == 0;
  return is_plain_ptx ? bytes + entries_at + first.header_size : image;
}

Jit::Jit(unsigned count, const CUjit_option* options, void** values) {
  require(count == 0 || (options != nullptr && values != nullptr));
  char* info_log = nullptr;
  size_t info_log_room = 0;
  for (unsigned index = 0; index < count; ++index) {
    void*& value = values[index];
    switch (options[index]) {
      case CU_JIT_ERROR_LOG_BUFFER:
        error_log_ = static_cast<char*>(value);
        break;
      case CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES:
        error_log_room_ = option_number(std::exchange(value, nullptr));
        error_log_length_ = &value;
        break;
      case CU_JIT_INFO_LOG_BUFFER:
        info_log = static_cast<char*>(value);
        break;
      case CU_JIT_INFO_LOG_BUFFER_SIZE_BYTES:
        info_log_room = option_number(std::exchange(value, nullptr));
        break;
      case CU_JIT_WALL_TIME:
        value = nullptr;
        break;
      case CU_JIT_MAX_REGISTERS:
        require(option_number(value) > 0);
        break;
      case CU_JIT_OPTIMIZATION_LEVEL:
        require(option_number(value) <= kHighestOptimization);
        break;
      default:  // the rest tune a compiler, and there is none
        require(static_cast<unsigned>(options[index]) < CU_JIT_NUM_OPTIONS);
    }
  }
  if (info_log_room > 0) store_optional(info_log, '\0');
  if (error_log_room_ > 0) store_optional(error_log_, '\0');
}

void Jit::refuse(CUresult code, const std::string& message) {
  if (error_log_ != nullptr && error_log_room_ > 0) {
    const size_t length = message.copy(error_log_, error_log_room_ - 1);
    error_log_[length] = '\0';
    set_option_number(error_log_length_, length);
  }
  if (code == CUDA_ERROR_NOT_SUPPORTED) lack("some of this PTX (" + message + ")");
  fail(code);
}

Program Jit::compile(const void* image) {
  std::string_view text = &deref(static_cast<const char*>(image));
  if (text.starts_with(kElfMagic) || text.starts_with(kFatbinMagic)) {
    refuse(CUDA_ERROR_NO_BINARY_FOR_GPU, "the reference driver runs only PTX, not machine code");
  }
  Program program;
  if (!text.starts_with(kCubinTag)) add_unit(program, text);
  while (text.starts_with(kCubinTag)) {
    text.remove_prefix(kCubinTag.size());
    const std::string_view unit = text.substr(0, text.find(kCubinTag));
    add_unit(program, unit);
    text.remove_prefix(unit.size());
  }
  return program;
}

void Jit::add_unit(Program& program, std::string_view text) {
  std::string source(text);
  // The driver supplies this function. Here a condition's handle is the address of its word.
  if (source.find("cudaGraphSetConditional") != std::string::npos) {
    source += R"(
      .func cudaGraphSetConditional(.param .b64 handle, .param .b32 value) {
        .reg .b64 %word;
        .reg .b32 %value;
        ld.param.b64 %word, [handle];
        ld.param.b32 %value, [value];
        st.global.b32 [%word], %value;
      })";
  }
  auto parsed = ptx::parse(source, profile().release.ptx_version);
  if (const auto* error = std::get_if<ptx::ParseError>(&parsed)) {
    refuse(parse_error_code(error->kind), error->message);
  }
  auto unit = std::make_shared<const ptx::Module>(std::get<ptx::Module>(std::move(parsed)));
  if (std::cmp_greater(unit->target, profile().architecture())) {
    refuse(CUDA_ERROR_INVALID_PTX, "the target sm_" + std::to_string(unit->target) +
                                       " is newer than the device's sm_" +
                                       std::to_string(profile().architecture()));
  }
  for (const auto& earlier : program) {
    for (const ptx::Kernel& kernel : unit->kernels) {
      if (earlier->find_kernel(kernel.name) == nullptr) continue;
      refuse(CUDA_ERROR_INVALID_PTX, "two inputs define the kernel '" + kernel.name + "'");
    }
  }
  program.push_back(std::move(unit));
}

void entry::LinkCreate_v2(unsigned count, CUjit_option* options, void** values,
                          CUlinkState* result) {
  current_context();
  require(result != nullptr);
  *result =
      handles<Linker>().add(std::make_shared<Linker>(Linker{{}, {count, options, values}, {}}));
}

void entry::LinkAddData_v2(CUlinkState handle, CUjitInputType type, void* data, size_t size,
                           const char* /*name*/, unsigned count, CUjit_option* options,
                           void** values) {
  const auto linker = handles<Linker>().at(handle);
  const Jit checked_options(count, options, values);
  require(data != nullptr && size > 0);
  require(type == CU_JIT_INPUT_PTX || type == CU_JIT_INPUT_CUBIN, CUDA_ERROR_NO_BINARY_FOR_GPU);
  const auto* characters = static_cast<const char*>(data);
  const std::string input(characters, strnlen(characters, size));
  linker->jit.compile(input.c_str());
  require(type == CU_JIT_INPUT_PTX || input.starts_with(kCubinTag), CUDA_ERROR_INVALID_IMAGE);
  if (!input.starts_with(kCubinTag)) linker->cubin += kCubinTag;
  linker->cubin += input;
}

void entry::LinkAddFile_v2(CUlinkState handle, CUjitInputType type, const char* path,
                           unsigned count, CUjit_option* options, void** values) {
  std::string image = read_image(path);
  LinkAddData_v2(handle, type, image.data(), image.size(), path, count, options, values);
}

void entry::LinkComplete(CUlinkState handle, void** cubin, size_t* size) {
  const auto linker = handles<Linker>().at(handle);
  require(!linker->cubin.empty());
  linker->jit.compile(linker->cubin.c_str());
  deref(cubin) = linker->cubin.data();
  store_optional(size, linker->cubin.size() + 1);
}

void entry::LinkDestroy(CUlinkState handle) { handles<Linker>().remove(handle); }

}  // namespace reference
