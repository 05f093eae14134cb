#include "watcher/tally.hpp"

#include <fcntl.h>
#include <unistd.h>

#include "support/files.hpp"
#include "support/text.hpp"

namespace cuconform::watcher {

Tally::Tally(const std::string& stem)
    : names_(stem + ".names"),
      counters_(static_cast<Counter*>(map_shared(stem + ".counts", (size + 1) * sizeof(Counter)))) {
}

// No file stays open, since a program may close any descriptor and use its number again.
Counter& Tally::named(Counter& counter, const std::string& name) {
  const std::string line = text("{} {}\n", &counter - counters_, name);
  const int file = open(names_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_CLOEXEC, 0600);
  std::ignore = write(file, line.data(), line.size());  // a count without a name shows the loss
  close(file);
  return counter;
}

}  // namespace cuconform::watcher
