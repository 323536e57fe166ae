#ifndef WICK_TOOLS_COMMAND_TERMINAL_H_
#define WICK_TOOLS_COMMAND_TERMINAL_H_

#include <mutex>
#include <ostream>
#include <streambuf>
#include <string>
#include <string_view>
#include <thread>

// What the command does for a person at a terminal. Colour is left out
// elsewhere, and where NO_COLOR is set.
namespace wick::command {

// Writes "error: " and the message to stderr.
void PrintError(std::string_view message);
// Writes a unified diff to stdout.
void PrintDiff(std::string_view diff);

// If stderr is a terminal, shows there for how long some work has run, from its
// second second until this ends or the command prints anything.
class Progress {
 public:
  explicit Progress(std::string work);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  // For work that can be counted.
  static void Report(int done, int total);

 private:
  // Stands in a stream's buffer, and clears the line before anything is
  // written.
  class Interrupter final : public std::streambuf {
   public:
    Interrupter(Progress& progress, std::ostream& stream);
    ~Interrupter() override;

   private:
    int_type overflow(int_type character) override;
    std::streamsize xsputn(const char* text, std::streamsize size) override;
    int sync() override { return usual_->pubsync(); }

    Progress& progress_;
    std::ostream& stream_;
    std::streambuf* usual_;
  };

  void Show(const std::stop_token& stop);
  void End();

  std::string work_;
  std::once_flag ending_;
  std::jthread painter_;
  Interrupter output_;
  Interrupter errors_;
};

}  // namespace wick::command

#endif  // WICK_TOOLS_COMMAND_TERMINAL_H_
