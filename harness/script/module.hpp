// What a case needs to know of a PTX module before it runs: its header and its kernels' parameters.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "script/data.hpp"

namespace cuconform::script {

struct Parameter {
  std::string name;
  std::size_t size = 0;
  std::size_t alignment = 1;
  const Scalar* scalar = nullptr;  // null for an array or a vector
};

struct Kernel {
  std::string name;
  std::vector<Parameter> parameters;
};

// From the shortest to the fullest: fill, fill<3>, mine::fill, …, mine::fill<3>(int), its symbol.
Words names_of(const Kernel& kernel);

struct Module {
  std::string path;  // empty for PTX inside the case
  std::string text;
  int version = 0;  // 81 for PTX 8.1
  int target = 0;   // 70 for sm_70
  std::vector<Kernel> kernels;
  Words variables = {};    // in global or constant memory
  bool is_binary = false;  // a cubin or a fatbin, whose kernels the case declares

  [[nodiscard]] bool has_variables() const { return is_binary || !variables.empty(); }
  // Null if none has that name. Fails if several do.
  [[nodiscard]] const Kernel* find_kernel(const Token& name) const;
};

bool is_cubin(std::string_view image);
bool is_fatbin(std::string_view image);

// Throws an Error at `where` if a kernel's parameter list cannot be read.
std::shared_ptr<const Module> scan_module(std::string path, std::string ptx, Location where);

// Fails at `where` unless the argument has the parameter's size, alignment and kind of number.
void check_argument(const Datum& argument, const Parameter& parameter, Location where);

}  // namespace cuconform::script
