#include "support/files.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <filesystem>
#include <memory>
#include <stdexcept>
#include <system_error>

namespace cuconform {

namespace fs = std::filesystem;

std::string read_bytes(const std::string& path, std::size_t limit) {
  std::error_code error;
  const auto size = fs::file_size(path, error);
  if (error) throw std::runtime_error("cannot read the file: " + error.message());
  if (size > limit) {
    throw std::runtime_error(text("the file has {} bytes; the limit is {}", size, limit));
  }
  const auto close = [](std::FILE* open) { (void)std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::fopen(path.c_str(), "rb"));
  std::string content(size, '\0');
  if (!file || std::fread(content.data(), 1, size, file.get()) != size) {
    throw std::runtime_error("cannot read the file: " + std::generic_category().message(errno));
  }
  return content;
}

std::string as_text(std::string content) {
  if (content.starts_with("\x1F\x8B")) throw std::runtime_error("the file is gzipped; unpack it");
  if (content.find('\0') != std::string::npos) {
    throw std::runtime_error("the file holds NUL bytes; save it as UTF-8 text, not UTF-16");
  }
  if (content.starts_with("\xEF\xBB\xBF")) content.erase(0, 3);
  for (std::size_t i = 0; (i = content.find('\r', i)) != std::string::npos; ++i) {
    if (content[i + 1] != '\n') content[i] = '\n';
  }
  if (content.find('\r') != std::string::npos) std::erase(content, '\r');
  return content;
}

std::string read_text(const std::string& path, std::size_t limit) {
  return as_text(read_bytes(path, limit));
}

// The room is allocated first, since a store to a hole on a full disk would raise SIGBUS.
void* map_shared(const std::string& path, std::size_t size) {
  const int file = open(path.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0600);
  void* mapped = file >= 0 && posix_fallocate(file, 0, static_cast<off_t>(size)) == 0
                     ? mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0)
                     : MAP_FAILED;
  if (file >= 0) close(file);
  if (mapped == MAP_FAILED) throw std::runtime_error("cannot write " + path);
  return mapped;
}

std::optional<std::string> find_file(const std::string& name, const Words& folders) {
  for (const std::string& folder : folders) {
    std::error_code error;
    const fs::path path = fs::path(folder) / name;
    if (fs::is_regular_file(path, error)) return real_path(path.string());
  }
  return std::nullopt;
}

std::string real_path(const std::string& path) {
  std::error_code error;
  const fs::path real = fs::canonical(path, error);
  return error ? path : real.string();
}

Words folders_above(const std::string& path) {
  Words folders;
  for (fs::path at = real_path(path); at.has_relative_path();) {
    at = at.parent_path();
    folders.push_back(at.string());
  }
  return folders;
}

}  // namespace cuconform
