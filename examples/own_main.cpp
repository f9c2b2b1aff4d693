// The whole stretto command line, with a model, a data set, a method and a recipe of your own:
//
//   g++ -std=c++20 own_main.cpp $(pkg-config --cflags --libs stretto-cli) -o own_main
//   ./own_main train spirals model.frequencies=24 'algorithms=[{name: jitter, stddev: 0.02}]'
//   ./own_main eval runs/spirals
//   ./own_main predict runs/spirals points.csv   # with the columns x and y
#include <stretto/cli.h>
#include <stretto/stretto.h>

#include <cmath>
#include <numbers>

using namespace stretto;

// The data set: points on the arms of a spiral, whose class is their arm.
struct SpiralOptions {
  int64_t points = 2000;
  int64_t arms = 3;
};

// One list gives the recipe's keys, their ranges, and the text of `list data spirals`.
void fields(SpiralOptions& o, Fields& list) {
  list.add("points", o.points, "in each split").at_least(1);
  list.add("arms", o.arms, "the number of classes").within(2, 26);
}

data::Dataset spiral(const SpiralOptions& o, data::Split split) {
  RandomStream random(split == data::Split::train ? 1 : 2);
  std::vector<float> points;
  std::vector<int64_t> labels;
  for (int64_t i = 0; i < o.points; ++i) {
    const double radius = 0.1 + 0.9 * random.uniform();
    const double angle = 2 * std::numbers::pi * (radius + double(i % o.arms) / double(o.arms));
    points.push_back(float(radius * std::cos(angle)));
    points.push_back(float(radius * std::sin(angle)));
    labels.push_back(i % o.arms);
  }
  std::vector<std::string> names;
  for (char arm = 'A'; arm < 'A' + o.arms; ++arm) names.push_back(std::string("arm ") + arm);
  return data::from_tensors({{"inputs", tensor(points).view({-1, 2})}, {"labels", tensor(labels)}},
                            names);
}

recipe::DataSource open_spiral(const SpiralOptions& o, const recipe::ModelContext& /*context*/) {
  return {.read = [o](data::Split split) { return spiral(o, split); }};
}

// How `predict` reads new points.
Run::Samples read_points(const std::string& path) {
  const data::Table table = data::read_table(path, {}, {"x", "y"});
  std::vector<std::string> names;
  std::vector<double> points;
  for (const auto& row : table.rows) {
    names.push_back(row.text);
    for (const char* column : {"x", "y"}) points.push_back(table.number(row, table.column(column)));
  }
  return {names, data::from_tensors(Batch{{"inputs", tensor(points, DType::f32).view({-1, 2})}})};
}

// The model: sines and cosines of learned projections, and then an MLP.
struct FourierOptions {
  int64_t frequencies = 16;
  std::vector<int64_t> hidden = {32};
};

void fields(FourierOptions& o, Fields& list) {
  list.add("frequencies", o.frequencies, "projections of each point").at_least(1);
  list.add("hidden", o.hidden, "the size of each hidden layer").at_least(1);
}

struct FourierNet final : nn::Layer {
  nn::Module projection, head;

  FourierNet(const FourierOptions& o, int64_t inputs, int64_t outputs)
      : projection(nn::Linear(inputs, o.frequencies)),
        head(models::mlp({2 * o.frequencies, o.hidden, outputs})) {}
  Tensor forward(const Tensor& x) override {
    const Tensor phases = 2 * std::numbers::pi * projection(x);
    return head(cat({sin(phases), cos(phases)}, 1));
  }
  void members(nn::Members& list) override {
    list.child("projection", projection);
    list.child("head", head);
  }
};

Model make_fourier_net(const FourierOptions& o, const recipe::ModelContext& context) {
  const FourierNet net(o, context.input_shape.numel(), context.num_outputs());
  const nn::Module module = nn::initialize(net, context.seed);
  return context.has_values ? regressor(module) : classifier(module);
}

// The method: noise on the inputs. Random numbers are keyed by the step, so runs resume exactly.
struct JitterOptions {
  double stddev = 0.01;
};

void fields(JitterOptions& o, Fields& list) {
  list.add("stddev", o.stddev, "of the noise").within(0, 1);
}

struct Jitter final : Algorithm {
  JitterOptions options;

  explicit Jitter(const JitterOptions& o) : options(o) {}
  void on(Event event, State& state) override {
    if (event != Event::after_dataloader) return;
    const Tensor inputs = state.batch["inputs"];
    state.batch.set("inputs", inputs + options.stddev * randn_like(inputs));
  }
};

constexpr const char* kSpiralsRecipe = R"(# Tells a spiral's arms apart, in a second.
model: fourier_net
data: {name: spirals, batch_size: 50}
optimizer: {name: adamw, lr: 1e-2}
algorithms: [jitter]
max_duration: 4ep
)";

int main(int argc, char** argv) {
  recipe::Catalogue catalogue = recipe::builtin_catalogue();
  catalogue.add_data<SpiralOptions>("spirals", "points on the arms of a spiral",
                                    recipe::supervised(read_points), open_spiral);
  catalogue.add_model<FourierOptions>("fourier_net", "an MLP on Fourier features",
                                      recipe::supervised(), make_fourier_net);
  catalogue.add_algorithm<Jitter, JitterOptions>("jitter", "adds noise to the inputs");
  catalogue.add_recipe("spirals", kSpiralsRecipe);
  return cli::main(catalogue, argc, argv);
}
