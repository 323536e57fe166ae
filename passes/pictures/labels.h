#ifndef WICK_PASSES_PICTURES_LABELS_H_
#define WICK_PASSES_PICTURES_LABELS_H_

#include <string>

#include "ir/graph.h"
#include "passes/pictures/diagram.h"

// The words on boxes and edges.
namespace wick::pictures {

// Shorter than the text form: "f32[n, 64, ⌈h/2⌉]". A long size is left out.
std::string ShapeLabel(const ir::Type& type);

// "net.py:13", without the folders. Empty if the place is unknown.
std::string PlaceLabel(const ir::SourceLocation* location);

// Gives the box of a node without regions its kind and its words.
void Label(const ir::Node& node, Box& box);

// Adds what any node has: its module, source line, modes and metadata.
void NoteOrigin(const ir::Node& node, Box& box);
void NoteMetadata(const ir::Metadata& metadata, Box& box);

}  // namespace wick::pictures

#endif  // WICK_PASSES_PICTURES_LABELS_H_
