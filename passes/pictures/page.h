#ifndef WICK_PASSES_PICTURES_PAGE_H_
#define WICK_PASSES_PICTURES_PAGE_H_

#include <string>

#include "passes/pictures/diagram.h"

namespace wick::pictures {

// One HTML page with the viewer and the whole diagram. It fetches nothing.
std::string ToPage(const Diagram& diagram);

// The page up to its data, which viewer/embed.sh puts together.
extern const char kViewer[];

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_PAGE_H_
