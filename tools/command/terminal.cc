#include "tools/command/terminal.h"

#include <unistd.h>

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"

namespace wick::command {
namespace {

constexpr std::string_view kBold = "1", kBoldRed = "1;31", kRed = "31",
                           kGreen = "32", kCyan = "36";
constexpr const char* kClearLine = "\r\x1b[K";

std::atomic<int> steps_done = 0, steps_in_all = 0;

std::string_view Variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

bool IsTerminal(int descriptor) {
  return isatty(descriptor) != 0 && Variable("TERM") != "dumb";
}

bool HasColour(int descriptor) {
  return Variable("NO_COLOR").empty() && IsTerminal(descriptor);
}

std::string Paint(std::string_view colour, std::string_view text) {
  return absl::StrCat("\x1b[", colour, "m", text, "\x1b[0m");
}

std::string PaintDetail(std::string_view line) {
  for (const std::string_view label : {"  why:", "  fix:", "  replay:"}) {
    if (line.starts_with(label))
      return absl::StrCat(Paint(kCyan, label), line.substr(label.size()));
  }
  const size_t caret = line.find_first_not_of(" |");
  if (caret == line.npos || line[caret] != '^') return std::string(line);
  return absl::StrCat(line.substr(0, caret),
                      Paint(kBoldRed, line.substr(caret)));
}

}  // namespace

void PrintError(std::string_view message) {
  if (!HasColour(STDERR_FILENO)) {
    std::cerr << "error: " << message << "\n";
    return;
  }
  bool is_first = true;
  std::cerr << Paint(kBoldRed, "error:") << " ";
  for (const std::string_view line : absl::StrSplit(message, '\n')) {
    std::cerr << (std::exchange(is_first, false) ? Paint(kBold, line)
                                                 : PaintDetail(line))
              << "\n";
  }
}

void PrintDiff(std::string_view diff) {
  if (!HasColour(STDOUT_FILENO)) {
    std::cout << diff;
    return;
  }
  for (const std::string_view line :
       absl::StrSplit(diff, '\n', absl::SkipEmpty())) {
    const std::string_view colour = line[0] == '+'   ? kGreen
                                    : line[0] == '-' ? kRed
                                    : line[0] == '@' ? kCyan
                                                     : "0";
    std::cout << Paint(colour, line) << "\n";
  }
}

Progress::Progress(std::string work)
    : work_(std::move(work)),
      output_(*this, std::cout),
      errors_(*this, std::cerr) {
  if (IsTerminal(STDERR_FILENO))
    painter_ =
        std::jthread([this](const std::stop_token& stop) { Show(stop); });
}

Progress::~Progress() { End(); }

void Progress::Report(int done, int total) {
  steps_done = done;
  steps_in_all = total;
}

void Progress::Show(const std::stop_token& stop) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any never_notified;
  const auto is_over = [&] { return stop.stop_requested(); };
  int seconds = 0;
  while (
      !never_notified.wait_for(lock, stop, std::chrono::seconds(1), is_over)) {
    std::string line = absl::StrCat(kClearLine, work_, ": ", ++seconds, " s");
    if (steps_in_all > 0)
      absl::StrAppend(&line, ", ", steps_done.load(), " of ",
                      steps_in_all.load());
    std::fputs(line.c_str(), stderr);
  }
  if (seconds > 0) std::fputs(kClearLine, stderr);
}

void Progress::End() {
  std::call_once(ending_, [&] { painter_ = {}; });
}

Progress::Interrupter::Interrupter(Progress& progress, std::ostream& stream)
    : progress_(progress), stream_(stream), usual_(stream.rdbuf(this)) {}

Progress::Interrupter::~Interrupter() {
  const std::ios::iostate state = stream_.rdstate();
  stream_.rdbuf(usual_);
  stream_.setstate(state);
}

Progress::Interrupter::int_type Progress::Interrupter::overflow(
    int_type character) {
  if (traits_type::eq_int_type(character, traits_type::eof()))
    return traits_type::not_eof(character);
  progress_.End();
  return usual_->sputc(traits_type::to_char_type(character));
}

std::streamsize Progress::Interrupter::xsputn(const char* text,
                                              std::streamsize size) {
  progress_.End();
  return usual_->sputn(text, size);
}

}  // namespace wick::command
