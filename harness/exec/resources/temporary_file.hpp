// A file for the driver or a tool to read or write, which goes when this does.
#pragma once

#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "driver/errors.hpp"
#include "support/text.hpp"

namespace cuconform::exec {

class TemporaryFile {
 public:
  TemporaryFile() {
    const char* folder = std::getenv("TMPDIR");
    path_ = text("{}/cuconform-XXXXXX", folder != nullptr ? folder : "/tmp");
    const int file = mkstemp(path_.data());
    if (file < 0) throw driver::Abandoned(text("cannot create '{}'", path_));
    close(file);
  }
  TemporaryFile(const TemporaryFile&) = delete;
  TemporaryFile& operator=(const TemporaryFile&) = delete;
  ~TemporaryFile() { unlink(path_.c_str()); }

  [[nodiscard]] const std::string& path() const { return path_; }

  const std::string& fill(const std::string& content) {
    if (!(std::ofstream(path_, std::ios::binary) << content << std::flush))
      throw driver::Abandoned(text("cannot write '{}'", path_));
    return path_;
  }

 private:
  std::string path_;
};

}  // namespace cuconform::exec
