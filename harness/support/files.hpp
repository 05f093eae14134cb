// Finding and reading files: text as people save it, and the symbols of a library.
#pragma once

#include <optional>
#include <set>

#include "support/text.hpp"

namespace cuconform {

// Throws std::runtime_error, with the cause.
std::string read_bytes(const std::string& path, std::size_t limit);

// The text of a regular file, without a byte-order mark or carriage returns.
// Throws std::runtime_error, naming the cause, if it is unreadable, too large or not UTF-8-like.
std::string read_text(const std::string& path, std::size_t limit);
std::string as_text(std::string content);

// Maps a file of this size for good, and makes it if need be. Throws std::runtime_error.
void* map_shared(const std::string& path, std::size_t size);

// The absolute path of the first `folder/name` that is a file.
std::optional<std::string> find_file(const std::string& name, const Words& folders);

std::string real_path(const std::string& path);

// The folder that holds `path`, then each folder above it.
Words folders_above(const std::string& path);

// The names that a loaded library may define or need, and in which a capital follows `prefix`.
std::set<std::string> symbols_named(const std::string& path, const std::string& prefix);

}  // namespace cuconform
