#include "absl/strings/str_cat.h"
#include "ir/support/testing.h"
#include "passes/manager/testing.h"

namespace wick {
namespace {

std::string WithCounter(std::string_view body) {
  return absl::StrCat("func @f(%on: bool) -> () {", body, R"(
      return
    }
    module "": "net:Net"
    module "m": "net:Counter"
    state "m.n": int = 0)");
}

TEST(RestoreWritesTest, EachCallSeesWhatTheOneBeforeHasWritten) {
  ExpectFunctions("restore_writes", WithCounter(R"(
      %a: int = read "m.n"
      %b: int = prim.add(%a, 1)  at self.m "net.py":3:9
      %c: int = prim.add(%b, 1)  at self.m@1 "net.py":3:9
      write "m.n"(%c))"),
                  WithCounter(R"(
      %a: int = read "m.n"  at self.m "net.py":3:9
      %b: int = prim.add(%a, 1)  at self.m "net.py":3:9
      write "m.n"(%b)  at self.m "net.py":3:9
      %again: int = read "m.n"  at self.m@1 "net.py":3:9
      %c: int = prim.add(%again, 1)  at self.m@1 "net.py":3:9
      write "m.n"(%c)  at self.m@1 "net.py":3:9)"));
}

TEST(RestoreWritesTest, ALoopNoLongerCarriesTheState) {
  ExpectFunctions("restore_writes", WithCounter(R"(
      %a: int = read "m.n"
      %end: int = loop (%n: int = %a) { continue_if %on } do {
        %next: int = if %on {
          %b: int = prim.add(%n, 1)  at self.m
          yield %b
        } else { yield %n }
        yield %next
      }
      write "m.n"(%end))"),
                  WithCounter(R"(
      loop () { continue_if %on } do {
        if %on {
          %n: int = read "m.n"  at self.m
          %b: int = prim.add(%n, 1)  at self.m
          write "m.n"(%b)  at self.m
          yield
        } else { yield }
        yield
      })"));
}

TEST(RestoreWritesTest, WritesNothingThatOnePathWouldNotHaveWritten) {
  const std::string program = WithCounter(R"(
      %b: int = prim.add(1, 1)  at self.m
      if %on {
        write "m.n"(%b)
        yield
      } else { yield })");
  ExpectFunctions("restore_writes", program, program);
}

}  // namespace
}  // namespace wick
