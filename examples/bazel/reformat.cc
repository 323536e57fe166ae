// Parses the Python on its standard input, and prints it in one layout.

#include <iostream>
#include <iterator>
#include <string>

#include "frontend/parser/parser.h"
#include "frontend/parser/printer.h"

int main() {
  const std::string source(std::istreambuf_iterator<char>(std::cin), {});
  const auto tree = wick::parser::Parse(source, "<stdin>");
  if (!tree.ok()) {
    std::cerr << "error: " << tree.status().message() << "\n";
    return 1;
  }
  std::cout << wick::parser::Print(*tree->root);
}
