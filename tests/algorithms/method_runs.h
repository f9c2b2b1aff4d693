// Every method as a recipe would name it, with settings that make it act on a tiny run.
#pragma once

#include "tests/support/testing.h"

namespace stretto::testing {

// `patches` is images too, for a net whose first convolution can be whitened.
// `chat` is a Gemma 3 with a loss only after a prompt, which all the samples share.
enum class Problem : std::uint8_t { images, patches, bert, gpt2, chat };

struct Method {
  std::string name;
  std::string keys;
  std::vector<Problem> problems;
};

const std::vector<Method>& every_method();
Handle<Algorithm> make_method(const std::string& name, const std::string& keys);

// Sets the parameters, in order, from one flat tensor.
void fill(const std::vector<Parameter>& parameters, const Tensor& values);

// The model of `Problem::chat`, and texts made into its samples.
Model small_chat_model(int64_t vocab_size);
Batch with_shared_prompt(Batch texts);

// Three epochs of three batches of six.
TrainerOptions method_run(Problem problem, const std::vector<Method>& methods,
                          bool batch_norm = true);

struct Trained {
  std::vector<double> losses;
  double eval_loss = 0;
  NamedTensors weights;
};

Trained trained(TrainerOptions options);
double largest_difference(const Trained& a, const Trained& b);

}  // namespace stretto::testing
