// Another copy of the runner, and the socket that leads to it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>
#include <string>
#include <utility>
#include <vector>

namespace cuconform::exec {

// The exit status of a runner that has failed by itself, and through no fault of the driver's.
inline constexpr int own_failure = 70;

class FileDescriptor {
 public:
  explicit FileDescriptor(int number = -1) : number_(number) {}
  FileDescriptor(FileDescriptor&& other) noexcept : number_(std::exchange(other.number_, -1)) {}
  FileDescriptor& operator=(FileDescriptor&& other) noexcept {
    std::swap(number_, other.number_);
    return *this;
  }
  ~FileDescriptor();

  [[nodiscard]] int get() const { return number_; }

 private:
  int number_;
};

// One end of a socket that carries messages, and open files with them.
class Line {
 public:
  struct Message {
    std::vector<std::uint8_t> bytes;
    std::vector<FileDescriptor> files;
  };

  explicit Line(FileDescriptor socket) : socket_(std::move(socket)) {}

  // A peer that has gone shows in the next receive().
  void send(const std::vector<std::uint8_t>& bytes, const std::vector<int>& files) const;
  // False if nothing has come, not even the end, within the limit.
  [[nodiscard]] bool wait(std::chrono::milliseconds limit) const;
  // Nothing once the peer has gone.
  [[nodiscard]] std::optional<Message> receive() const;

 private:
  FileDescriptor socket_;
};

// Started by exec, since a driver does not survive fork. It is killed when this process ends.
class Child {
 public:
  // Throws std::system_error.
  Child();
  ~Child() { kill(); }

  void kill();
  // Waits for it to end, and says how it did: "exited with status 0".
  std::string reap();

  Line line{FileDescriptor()};

 private:
  pid_t process_ = -1;
};

}  // namespace cuconform::exec
