#ifndef WICK_IR_PRINTER_H_
#define WICK_IR_PRINTER_H_

#include <string>

#include "ir/program.h"

namespace wick::ir {

struct PrintOptions {
  // The module and source location of each node.
  bool origins = true;
  // All beside the functions' bodies: methods, module calls, weights, states.
  bool declarations = true;
  // The values' names. Without them values are numbered.
  bool names = true;
};

// The text form. With the default options it parses back to the same text. It
// holds neither the weights' numbers nor the quoted source lines.
std::string Print(const Program& program, const PrintOptions& options = {});

}  // namespace wick::ir

#endif  // WICK_IR_PRINTER_H_
