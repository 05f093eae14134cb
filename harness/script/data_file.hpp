// The contents of a buffer, from a file of raw bytes or one that NumPy saved.
#pragma once

#include "script/data.hpp"

namespace cuconform::script {

// The elements in the order of a C array. Throws std::runtime_error unless they are of that shape.
Bytes read_data_file(const std::string& path, Shape shape);

}  // namespace cuconform::script
