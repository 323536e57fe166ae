// The functions that the pinned GCC calls, and that the libstdc++ of GCC 12
// lacks. A release takes them from here.

#include <cxxabi.h>

#include <exception>
#include <string>

// NOLINTNEXTLINE(bugprone-reserved-identifier,readability-identifier-naming)
extern "C" [[noreturn]] void __cxa_call_terminate(void* exception) noexcept {
  if (exception != nullptr) abi::__cxa_begin_catch(exception);
  std::terminate();
}

// An explicit instantiation may name a private member.
template void std::string::_M_replace_cold(char*, size_t, const char*, size_t,
                                           size_t);
