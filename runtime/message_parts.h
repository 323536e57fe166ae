#ifndef WICK_RUNTIME_MESSAGE_PARTS_H_
#define WICK_RUNTIME_MESSAGE_PARTS_H_

#include <string>

#include "ATen/core/ivalue.h"

namespace wick::runtime {

// One part of a message, roughly as Python shows it. A part is text, a number,
// a tensor, or a list of a number and its format, such as ".2f".
std::string ShowPart(const c10::IValue& part);

}  // namespace wick::runtime

#endif  // WICK_RUNTIME_MESSAGE_PARTS_H_
