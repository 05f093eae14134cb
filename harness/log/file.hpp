// A log as a file. docs/architecture.md has the format.
#pragma once

#include <istream>
#include <map>
#include <mutex>

#include "log/entry.hpp"

namespace cuconform::log {

// For any number of threads. It stores into a window of the file that moves along, so its memory
// stays flat, and all that was written survives a SIGKILL.
class Writer {
 public:
  // Throws std::runtime_error. Past `limit` bytes, or on a full disk, it marks the log as cut.
  Writer(const std::string& path, std::size_t limit);
  ~Writer();

  void write_start(const Call& call);
  void write_return(const Call& call);
  void write(const Event& event);

 private:
  void append(std::string_view packet);
  bool move_window(std::size_t needed);

  const int file_;
  const std::size_t limit_;
  std::mutex mutex_;
  std::span<char> window_;
  std::size_t window_at_ = 0;
  std::size_t used_;
  bool is_cut_ = false;
};

// Throws BadLog for what no Writer of this build wrote.
class Reader {
 public:
  explicit Reader(std::istream& in);

  // A call comes when it has returned. Those that never did come last.
  std::optional<Entry> next();
  [[nodiscard]] bool is_cut() const { return is_cut_; }

 private:
  class Decoder;
  bool read_packet();

  std::istream& in_;
  std::string packet_;
  bool is_cut_ = false;
  bool has_ended_ = false;
  std::multimap<std::uint32_t, Call> open_;  // by thread; a callback may make calls within one
  std::map<std::string, api::Type> types_;   // the case language's own
};

}  // namespace cuconform::log
