#ifndef WICK_FRONTEND_CAPTURE_STATE_RECORDING_H_
#define WICK_FRONTEND_CAPTURE_STATE_RECORDING_H_

#include <string>
#include <utility>
#include <vector>

#include "frontend/capture/recorder.h"

namespace wick::capture {

// What a state may hold, in terms that outlast one recording.
struct StateValue {
  // For a tensor, a number or a list of them that is not traced.
  static StateValue Of(const c10::IValue& plain);

  // Widens it to hold `other` too, and returns whether that took a change.
  bool Widen(const StateValue& other);

  ir::Type type;  // Each size is a constant or unknown.
  c10::IValue example;
  // The weights whose memory it may share, and which must not be written.
  std::vector<at::Tensor> weights;
};

// Records the reads and writes of what lasts from call to call.
class StateRecording {
 public:
  explicit StateRecording(Recorder& recorder)
      : recorder_(recorder), trace_(recorder.trace()) {}

  // Gives the program its own copy of a tensor that the model writes in place.
  // From here on, its memory may be reached only through states.
  void TakeOver(const std::string& name, const at::Tensor& tensor);
  void Declare(const std::string& name, const StateValue& value,
               bool is_optional, const c10::IValue& start);

  // Returns a traced value for each named state, on a copy of that example.
  std::vector<c10::IValue> Read(
      const std::vector<std::pair<std::string, c10::IValue>>& examples);
  void Write(const std::string& name, const c10::IValue& value);
  StateValue Describe(const c10::IValue& traced);

  // The tensors from outside the call whose memory `value` may share.
  std::vector<at::Tensor> WeightsBehind(const ir::Value& value,
                                        const c10::IValue& example) const;

 private:
  Recorder& recorder_;
  Trace& trace_;
};

}  // namespace wick::capture

#endif  // WICK_FRONTEND_CAPTURE_STATE_RECORDING_H_
