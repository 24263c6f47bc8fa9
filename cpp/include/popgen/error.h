// The error that the C++ IR throws.
#pragma once

#include <stdexcept>
#include <string>

namespace popgen {

// A call cannot be lowered exactly, or a builder call is wrong. The message is the one that Python gives.
class LoweringError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

[[noreturn]] void refuse(const char* message);
[[noreturn]] void refuse(const std::string& message);

}  // namespace popgen
