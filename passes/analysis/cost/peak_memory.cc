#include "passes/analysis/cost/peak_memory.h"

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>

#include "absl/container/flat_hash_set.h"
#include "ir/effects.h"
#include "passes/analysis/cost/views.h"

namespace wick::analysis {
namespace {

using ir::Node;
using ir::NodeKind;
using ir::Value;

// The bytes that are alive, by the modules that made them.
class Ledger {
 public:
  explicit Ledger(int module_count)
      : live_(module_count), peaks_(module_count, {0}) {}

  void Add(const std::vector<int>& modules, const Formula& bytes) {
    for (const int module : modules) live_[module] += bytes;
  }

  // Keeps each total that no other is sure to exceed.
  void NotePeak(const std::vector<int>& modules) {
    for (const int module : modules) {
      const Formula& live = live_[module];
      std::vector<Formula>& peaks = peaks_[module];
      if (std::ranges::any_of(
              peaks, [&](const Formula& peak) { return peak.Covers(live); })) {
        continue;
      }
      std::erase_if(peaks,
                    [&](const Formula& peak) { return live.Covers(peak); });
      peaks.push_back(live);
    }
  }

  std::vector<Formula> Peaks() const {
    std::vector<Formula> largest;
    largest.reserve(peaks_.size());
    for (const std::vector<Formula>& peaks : peaks_)
      largest.push_back(Largest(peaks));
    return largest;
  }

 private:
  std::vector<Formula> live_;
  std::vector<std::vector<Formula>> peaks_;
};

// A block of memory, which is in the ledger while it lives.
class Block {
 public:
  Block(Ledger& ledger, std::vector<int> modules, int64_t birth)
      : ledger_(ledger), modules_(std::move(modules)), birth_(birth) {}
  Block(const Block&) = delete;
  Block& operator=(const Block&) = delete;
  ~Block() { Resize(0); }

  void Resize(const Formula& bytes) {
    ledger_.Add(modules_, bytes - bytes_);
    bytes_ = bytes;
  }
  const Formula& bytes() const { return bytes_; }
  int64_t birth() const { return birth_; }

 private:
  Ledger& ledger_;
  std::vector<int> modules_;
  int64_t birth_;
  Formula bytes_;
};

struct Holding {
  void Share(const Holding& other) {
    for (const auto& block : other.blocks) {
      if (std::ranges::count(blocks, block) == 0) blocks.push_back(block);
    }
  }

  std::vector<std::shared_ptr<Block>> blocks;
  Strides strides;
};
using Holdings = std::vector<Holding>;

// Those of the holdings' blocks that were made since `time`, with their sizes.
std::vector<std::pair<Block*, Formula>> BlocksSince(const Holdings& holdings,
                                                    int64_t time) {
  absl::flat_hash_set<Block*> seen;
  std::vector<std::pair<Block*, Formula>> blocks;
  for (const Holding& holding : holdings) {
    for (const auto& block : holding.blocks) {
      if (block->birth() >= time && seen.insert(block.get()).second) {
        blocks.emplace_back(block.get(), block->bytes());
      }
    }
  }
  return blocks;
}

class Simulation {
 public:
  explicit Simulation(const ModuleIndex& modules)
      : modules_(modules), ledger_(modules.size()) {}

  // Gives what the region yields.
  Holdings Run(const Passage& passage, Holdings arguments,
               const std::vector<int>& outer) {
    const ir::Region& region = *passage.region;
    if (region.owner() == nullptr) FindLastUses(region);
    types_.Enter(passage);
    Hold(region.arguments(), std::move(arguments));
    for (const Step& step : passage.steps) {
      Holdings results = RunStep(step, outer);
      types_.Finish(step);
      Release(*step.node);
      Hold(step.node->results(), std::move(results));
    }
    Holdings yielded = Fetch(region.yield());
    Release(region.yield());
    return yielded;
  }

  std::vector<Formula> Peaks() const { return ledger_.Peaks(); }

 private:
  // As in the interpreter: a value that is used inside a region lives until
  // that region's node ends, and a function's arguments until it returns.
  void FindLastUses(const ir::Region& body) {
    if (!prepared_.insert(&body).second) return;
    absl::flat_hash_map<const Value*, const Node*> last_uses;
    for (const Node* node : ir::CollectPreOrder(body)) {
      node->ForEachInput([&](const Value* value) {
        const Node* user = node;
        while (user->parent().owner() != value->region().owner()) {
          user = user->parent().owner();
        }
        last_uses[value] = user;
      });
    }
    for (const auto& [value, user] : last_uses) {
      const Node* loop = value->region().owner();
      if (value->node() != nullptr ||
          (loop && &user->parent() == &loop->region(1))) {
        dying_[user].push_back(value);
      }
    }
  }

  void Hold(const std::vector<Value*>& values, Holdings holdings) {
    for (size_t i = 0; i < std::min(values.size(), holdings.size()); ++i) {
      if (values[i]->is_used() || values[i]->node() == nullptr) {
        held_[values[i]] = std::move(holdings[i]);
      }
    }
  }

  void Release(const Node& node) {
    for (const Value* value : dying_[&node]) held_.erase(value);
  }

  Holding Fetch(const ir::Operand& operand) {
    Holding holding;
    operand.ForEachValue([&](const Value* value) {
      const auto found = held_.find(value);
      if (found == held_.end()) return;
      if (operand.value() != nullptr) {
        holding = found->second;
      } else {
        holding.Share(found->second);
      }
    });
    return holding;
  }

  Holdings Fetch(const Node& node) {
    Holdings holdings;
    holdings.reserve(node.operands().size());
    for (const ir::Operand& operand : node.operands())
      holdings.push_back(Fetch(operand));
    return holdings;
  }

  Holdings RunStep(const Step& step, const std::vector<int>& outer) {
    const Node& node = *step.node;
    if (node.kind() == NodeKind::kIf) return RunBranch(step, outer);
    if (node.kind() == NodeKind::kLoop) return RunLoop(step, outer);
    if (node.kind() == NodeKind::kCall) {
      Holdings results =
          Run(step.passages[0], Fetch(node), modules_.Around(node, outer));
      for (const Value* argument : step.passages[0].region->arguments())
        held_.erase(argument);
      return results;
    }
    if (node.kind() == NodeKind::kWriteState)
      states_[node.name()] = Fetch(node.operand(0));
    if (node.kind() == NodeKind::kReadState) return {states_[node.name()]};
    types_.Finish(step);
    Holdings results(step.results.size());
    for (size_t i = 0; i < results.size(); ++i) {
      if (step.results[i].type.holds_tensors())
        results[i] = Place(step, i, outer);
    }
    return results;
  }

  Holding Place(const Step& step, size_t index, const std::vector<int>& outer) {
    const Node& node = *step.node;
    const Known& result = step.results[index];
    const Strides first =
        node.operands().empty() ? Strides() : Fetch(node.operand(0)).strides;
    Placement placement = {node.primitive() == ir::Primitive::kFromList, first};
    if (result.new_bytes) {
      placement.is_new = *result.new_bytes > 0;
    } else if (node.kind() == NodeKind::kOperator) {
      placement = PlaceResult(node, index, types_, first);
    }
    Holding holding = {{}, std::move(placement.strides)};
    if (!placement.is_new) {
      // Only an operator's first operand is aliased, unless it says otherwise.
      std::vector<Value*> sources = ir::EffectsOf(node).aliased;
      if (result.type.is_tensor() && sources.size() > 1) sources.resize(1);
      for (Value* source : sources) {
        if (holding.blocks.empty()) {
          holding.blocks = Fetch(source).blocks;
        } else {
          holding.Share(Fetch(source));
        }
      }
      return holding;
    }
    const std::vector<int> modules = modules_.Around(node, outer);
    holding.blocks = {std::make_shared<Block>(ledger_, modules, time_++)};
    holding.blocks[0]->Resize(result.new_bytes ? *result.new_bytes
                                               : BytesOf(result));
    ledger_.NotePeak(modules);
    return holding;
  }

  // Of two sides, the one that leaves more behind goes on counting.
  Holdings RunBranch(const Step& step, const std::vector<int>& outer) {
    const int64_t start = time_;
    if (step.passages.empty()) return {};
    Holdings results = Run(step.passages[0], {}, outer);
    if (step.passages.size() == 1) return results;
    const auto firsts = BlocksSince(results, start);
    Formula first_bytes, second_bytes;
    for (const auto& [block, bytes] : firsts) {
      first_bytes += bytes;
      block->Resize(0);
    }
    const Holdings others = Run(step.passages[1], {}, outer);
    const auto seconds = BlocksSince(others, start);
    for (const auto& [block, bytes] : seconds) second_bytes += bytes;
    if (!second_bytes.Covers(first_bytes)) {
      for (const auto& [block, bytes] : firsts) block->Resize(bytes);
      if (first_bytes.Covers(second_bytes)) {
        for (const auto& [block, bytes] : seconds) block->Resize(0);
      }
    }
    for (size_t i = 0; i < results.size(); ++i) results[i].Share(others[i]);
    return results;
  }

  Holdings RunLoop(const Step& step, const std::vector<int>& outer) {
    const std::vector<Value*>& arguments = step.node->region(0).arguments();
    Holdings carried = Fetch(*step.node);
    int64_t start = time_;
    for (const Passage& passage : step.passages) {
      if (passage.region == &step.node->region(0)) {
        start = time_;
        Run(passage, std::exchange(carried, {}), outer);
        continue;
      }
      carried = Run(passage, {}, outer);
      if (passage.times.SameAs(1)) continue;
      // What a turn adds to a list is added by each that it stands for.
      Holdings lists;
      for (size_t i = 0; i < carried.size(); ++i) {
        if (arguments[i]->type().kind() == ir::Type::Kind::kList)
          lists.push_back(carried[i]);
      }
      for (const auto& [block, bytes] : BlocksSince(lists, start)) {
        block->Resize(bytes * passage.times);
      }
    }
    carried.clear();
    for (Value* argument : arguments) {
      carried.push_back(Fetch(argument));
      held_.erase(argument);
    }
    return carried;
  }

  const ModuleIndex& modules_;
  Ledger ledger_;
  PresentTypes types_;
  absl::flat_hash_set<const ir::Region*> prepared_;
  absl::flat_hash_map<const Node*, std::vector<const Value*>> dying_;
  absl::flat_hash_map<const Value*, Holding> held_;
  std::map<std::string, Holding> states_;
  int64_t time_ = 0;
};

}  // namespace

Formula BytesOf(const Known& known) {
  const ir::Type& type = known.type;
  if (type.is_tensor()) {
    return Formula::ProductOf(type.sizes()) * ir::ByteWidthOf(type.dtype());
  }
  if (known.new_bytes) return *known.new_bytes;
  Formula bytes;
  for (const ir::Type& element : type.elements()) bytes += BytesOf({element});
  return type.kind() == ir::Type::Kind::kList ? bytes * known.length : bytes;
}

std::vector<Formula> PeakMemory(const Execution& execution,
                                const ModuleIndex& modules) {
  Simulation simulation(modules);
  simulation.Run(execution.body, {}, {});
  return simulation.Peaks();
}

}  // namespace wick::analysis
