#ifndef WICK_PYTHON_HANDLES_H_
#define WICK_PYTHON_HANDLES_H_

#include <memory>

namespace wick::python {

// A read-only part of a program, which it keeps alive. Two handles on one part
// are equal in Python. graph_binding.cc binds them.
template <typename Part>
struct Handle {
  const Part* operator->() const { return part.get(); }
  const Part& operator*() const { return *part; }

  // For another part of the same program.
  template <typename Other>
  Handle<Other> To(const Other* other) const {
    return {std::shared_ptr<const Other>(part, other)};
  }

  std::shared_ptr<const Part> part;
};

}  // namespace wick::python

#endif  // WICK_PYTHON_HANDLES_H_
