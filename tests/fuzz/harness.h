#ifndef WICK_TESTS_FUZZ_HARNESS_H_
#define WICK_TESTS_FUZZ_HARNESS_H_

#include <string>
#include <string_view>

// What the fuzzers share. Each defines `Fuzz`, and has a `main` from libFuzzer
// or from replay.cc.
namespace wick::fuzz {

// Whatever the bytes, it must return, and soon.
void Fuzz(std::string_view bytes);

// Ends the process unless they are equal.
void RequireSame(std::string_view a, std::string_view b);

// The path of a file in memory that holds `bytes`, until the next call.
std::string AsFile(std::string_view bytes);

}  // namespace wick::fuzz

#endif  // WICK_TESTS_FUZZ_HARNESS_H_
