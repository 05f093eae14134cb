// The handles and allocations that a log's calls gave, each under a name of its user's choice.
#pragma once

#include <functional>
#include <map>

#include "log/entry.hpp"

namespace cuconform::log {

class Table {
 public:
  struct Memory {
    std::string name;
    std::uint64_t start;
    std::uint64_t end;
    bool is_device_pointer;
    bool is_live = true;
    std::string name_on_device = {};  // of host memory that a device reaches at the same address
  };
  // For each scalar of a result: its name, and the name that a handle keeps, if it does.
  using Visit = std::function<void(const Value&, const std::string&, const std::string* kept)>;

  // Takes in what a successful call wrote. Its parts are named as in `name.field[2]`.
  void learn(api::Id function, const Value& result, const std::string& name,
             const Visit& visit = nullptr);
  // Takes in what a successful call undid.
  void retire(const Call& call);
  void add(const Memory& memory);
  // A device reaches the memory at `host` by an address that has this name.
  void add_mapping(std::uint64_t host, std::uint64_t device, const std::string& name);

  // The latest with that value, even if it has gone. With a null `type`, any type will do.
  [[nodiscard]] const std::string* handle(const api::Type* type, std::uint64_t bits) const;
  // An address may also lie just past the end, if nothing starts there.
  [[nodiscard]] const Memory* memory(std::uint64_t address) const;

  // Says so once two live things have had one value, since later calls could mean either.
  std::string ambiguity;

 private:
  void learn_scalar(api::Id function, const Value& result, const std::string& name,
                    const Visit& visit);

  std::map<std::pair<std::uint64_t, std::string_view>, std::string> handles_;
  std::map<std::uint64_t, Memory, std::greater<>> memory_;  // by where what is left of it starts
  std::map<std::pair<std::string_view, std::uint64_t>, std::uint64_t> live_;  // undoer, start: end
  std::uint64_t linked_ = 0;  // the cubin that goes with its linker
};

}  // namespace cuconform::log
