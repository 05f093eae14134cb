// What a variant did. It holds no verdict: CHECK lines decide that.
#pragma once

#include <optional>
#include <set>
#include <string>
#include <vector>

#include "script/data.hpp"
#include "support/text.hpp"

namespace cuconform::exec {

struct Said {
  std::string text;
  bool patient = false;  // says that something did not happen; a longer window could change it
  Words answers = {};    // if undecided, the words that could have stood last
};

using Transcript = std::vector<Said>;

struct Observation {
  std::string name;
  std::set<std::string> values;  // several if it was made again with another result
  bool racy = false;
};

struct Figure {
  std::string name;
  std::string kind;  // what it is an amount of, unless the case has stated it
  double value;
  std::string unit;
  std::string better;
  Words calls = {};  // the functions whose time it is
  double pace = 0;
};

struct PackedLaunch {
  struct Field {
    std::string name;
    std::size_t offset;
    std::size_t size;
    bool padding;
  };

  std::string kernel;
  script::Bytes bytes;
  std::vector<Field> fields;
  std::vector<std::size_t> wrong;
};

struct VariantResult {
  struct Error {
    std::string message;
    int line;
    std::string call;
    std::string code;
    std::string verdict = {};  // if a second process was lost
    std::string missing = {};  // the name that a look-up did not find
    std::string version = {};  // at which the case asked for it
  };

  // Of the case or the runner, and so no fault of the driver's.
  struct Mistake {
    std::string message;
    int line;
  };

  Transcript transcript;
  std::vector<Observation> observations;
  std::vector<Figure> figures;
  std::optional<Error> error;
  std::optional<Mistake> mistake;
  std::string unsupported;
  std::string inconclusive;
  std::string avoided;
  bool abandoned = false;
  bool restart = false;
  Words trace;
  std::vector<PackedLaunch> launches;
};

}  // namespace cuconform::exec
