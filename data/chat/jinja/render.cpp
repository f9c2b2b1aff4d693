// Walks a template's tree. Each node costs a step, and so do each 64 bytes that an operation reads
// or makes, so the limit on steps bounds both time and memory.
#include <algorithm>
#include <span>
#include <utility>

#include "base/format.h"
#include "data/chat/jinja/syntax.h"
#include "data/chat/jinja/template.h"

namespace stretto::jinja {
namespace {

constexpr std::size_t kMaxSteps = 2'000'000;
constexpr std::size_t kBytesPerStep = 64;
constexpr int kMaxDepth = 400;

// The variables of the template, of a macro's call or of one pass through a loop.
struct Frame {
  Frame* outer = nullptr;
  Variables variables;
};

Value loop_state(const Values& items, std::int64_t i) {
  static const Values keys = [] {
    Values names;
    for (const char* name : {"previtem", "nextitem", "length", "revindex", "revindex0", "index",
                             "index0", "first", "last"})
      names.push_back(Value::string(name));
    return names;
  }();
  const std::int64_t size = std::ssize(items);
  return Value::dict(keys, {i > 0 ? items[i - 1] : Value(), i + 1 < size ? items[i + 1] : Value(),
                            Value::integer(size), Value::integer(size - i),
                            Value::integer(size - i - 1), Value::integer(i + 1), Value::integer(i),
                            Value::boolean(i == 0), Value::boolean(i + 1 == size)});
}

class Renderer {
 public:
  Renderer(Variables variables, const std::tm& now)
      : globals_{nullptr, std::move(variables)}, now_(now) {}

  std::string run(const Node& root) {
    std::string output;
    try {
      execute(root, globals_, output);
    } catch (const ValueError& error) {
      refuse_at(line_, error.what());
    }
    return output;
  }

 private:
  using enum Node::Kind;
  enum class Flow : std::uint8_t { onward, next_pass, out_of_loop };

  void spend(std::size_t steps) {
    steps_ += steps;
    if (steps_ > kMaxSteps) fail<ValueError>("it takes more than {} steps.", kMaxSteps);
  }

  Value paid(Value value) {
    spend(value.weight() / kBytesPerStep);
    return value;
  }

  void enter(const Node& node) {
    if (node.line > 0) line_ = node.line;
    spend(1 + node.name.size() / kBytesPerStep);
    if (++depth_ > kMaxDepth) fail<ValueError>("its calls are nested too deeply.");
  }

  Value evaluate(const Node& node, Frame& frame) {
    enter(node);
    Value value = value_of(node, frame);
    --depth_;
    return value;
  }

  Flow execute(const Node& node, Frame& frame, std::string& output) {
    enter(node);
    const Flow flow = effect_of(node, frame, output);
    --depth_;
    return flow;
  }

  Values evaluate_all(std::span<const Node> parts, Frame& frame) {
    Values values;
    for (const Node& part : parts) values.push_back(paid(evaluate(part, frame)));
    return values;
  }

  Value value_of(const Node& node, Frame& frame) {
    const auto child = [&](std::size_t i) { return evaluate(node.children[i], frame); };
    switch (node.kind) {
      case variable: return look_up(node.name, frame);
      case negation: return Value::boolean(!child(0).is_true());
      case conditional: return child(child(0).is_true() ? 1 : 2);
      case either:
      case both: {
        const Value left = child(0);
        return left.is_true() == (node.kind == either) ? left : child(1);
      }
      case item: {
        const Value container = child(0);
        return item_of(container, paid(child(1)));
      }
      case macro_call: return paid(call_macro(node, frame));
      case scope: return paid(captured(node.children[0], {&frame}));
      case literal: return node.value;
      default: return paid(combine(node, evaluate_all(node.children, frame)));
    }
  }

  // The nodes that need the values of all their children.
  Value combine(const Node& node, Values parts) {
    switch (node.kind) {
      case list: return Value::sequence(std::move(parts));
      case tuple: return Value::sequence(std::move(parts), Value::Kind::tuple);
      case dict: return dict_of(parts);
      case slice: return jinja::slice(parts[0], parts[1], parts[2], parts[3]);
      case operation: return apply_operator(node.name, parts[0], parts[1]);
      default: return node.builtin->run({parts[0], {parts.begin() + 1, parts.end()}, &now_});
    }
  }

  Value dict_of(const Values& entries) {
    Values keys, values;
    for (std::size_t i = 0; i < entries.size(); i += 2) {
      spend(keys.size() / 4);
      const std::size_t place = std::find(keys.begin(), keys.end(), entries[i]) - keys.begin();
      if (place == keys.size()) keys.push_back(entries[i]);
      values.resize(keys.size());
      values[place] = entries[i + 1];
    }
    return Value::dict(std::move(keys), std::move(values));
  }

  Value item_of(const Value& container, const Value& key) {
    if (container.is(Value::Kind::string)) paid(container);
    if (container.is(Value::Kind::dict) || container.is(Value::Kind::name_space))
      spend(container.items().size() / 4);
    return container.at(key);
  }

  Value look_up(const std::string& name, const Frame& frame) const {
    for (const Frame* at = &frame; at != nullptr; at = at->outer) {
      if (const auto found = at->variables.find(name); found != at->variables.end())
        return found->second;
    }
    const bool is_function =
        macros_.contains(name) || find_builtin(Builtin::Kind::function, name) != nullptr;
    return is_function ? Value::function(name) : Value::undefined(name);
  }

  Value captured(const Node& body, Frame frame) {
    std::string output;
    execute(body, frame, output);
    return Value::string(output);
  }

  Value call_macro(const Node& call, Frame& caller) {
    if (!macros_.contains(call.name)) Value::undefined(call.name).refuse("a macro");
    const std::vector<Node>& definition = macros_[call.name]->children;
    const std::span parameters(definition.begin(), definition.end() - 1);
    spend(parameters.size() * (1 + call.children.size() / 4));
    Frame frame{&globals_};
    for (std::size_t i = 0; i < call.children.size(); ++i) {
      const Node& argument = call.children[i];
      const bool is_named = argument.kind == keyword;
      if (is_named ? std::ranges::count(parameters, argument.name, &Node::name) == 0
                   : i >= parameters.size())
        fail<ValueError>("the macro '{}' has no parameter for argument {}.", call.name, i + 1);
      frame.variables[is_named ? argument.name : parameters[i].name] =
          evaluate(is_named ? argument.children[0] : argument, caller);
    }
    for (const Node& parameter : parameters) {
      if (frame.variables.contains(parameter.name)) continue;
      const bool has_default = parameter.kind == keyword;
      frame.variables[parameter.name] =
          has_default ? evaluate(parameter.children[0], frame) : Value::undefined(parameter.name);
    }
    return captured(definition.back(), std::move(frame));
  }

  Flow effect_of(const Node& node, Frame& frame, std::string& output) {
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case sequence:
        for (const Node& part : parts) {
          if (const Flow flow = execute(part, frame, output); flow != Flow::onward) return flow;
        }
        break;
      case branches:
        for (std::size_t i = 0; i < parts.size(); i += 2) {
          if (evaluate(parts[i], frame).is_true()) return execute(parts[i + 1], frame, output);
        }
        break;
      case loop: run_loop(node, frame, output); break;
      case set: assign(parts[0], evaluate(parts[1], frame), frame); break;
      case macro: macros_[node.name] = &node; break;
      case leave: return node.name == "break" ? Flow::out_of_loop : Flow::next_pass;
      default: append(output, paid(value_of(node, frame)).printed());
    }
    return Flow::onward;
  }

  void assign(const Node& target, const Value& value, Frame& frame) {
    spend(1 + target.name.size() / kBytesPerStep);
    if (target.kind == variable) {
      frame.variables[target.name] = value;
    } else if (target.kind == item) {
      const Value holder = evaluate(target.children[0], frame);
      item_of(holder, paid(target.children[1].value));  // it pays for the search
      holder.set_attribute(target.children[1].value, value);
    } else {
      const Values parts = value.iterated();
      if (parts.size() != target.children.size())
        value.refuse(formatted("{} values to unpack", target.children.size()));
      for (std::size_t i = 0; i < parts.size(); ++i) assign(target.children[i], parts[i], frame);
    }
  }

  void run_loop(const Node& node, Frame& frame, std::string& output) {
    const std::vector<Node>& parts = node.children;
    Values items;
    for (const Value& candidate : evaluate(parts[1], frame).iterated()) {
      Frame pass{&frame};
      assign(parts[0], candidate, pass);
      if (evaluate(parts[2], pass).is_true()) items.push_back(candidate);
    }
    for (std::int64_t i = 0; i < std::ssize(items); ++i) {
      Frame pass{&frame, {{"loop", loop_state(items, i)}}};
      assign(parts[0], items[i], pass);
      if (execute(parts[3], pass, output) == Flow::out_of_loop) break;
    }
    if (items.empty()) append(output, captured(parts[4], {&frame}).text());
  }

  Frame globals_;
  const std::tm& now_;
  std::map<std::string, const Node*> macros_;
  std::size_t steps_ = 0;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

Template::Template(std::string_view source)
    : root_(std::make_shared<const Node>(parse(tokenize(source)))) {}

std::string Template::render(Variables variables, const std::tm& now) const {
  return Renderer(std::move(variables), now).run(*root_);
}

}  // namespace stretto::jinja
