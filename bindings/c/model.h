// The C API's trained models. model.cpp uses no recipe, so a program that opens a keyword model
// links none. c_api.cpp opens the others.
#pragma once

#include "bindings/c/calls.h"
#include "stretto/data/table.h"
#include "stretto/nn/module.h"

namespace stretto::detail::c_api {

constexpr const char* kClassNamesKey = "stretto_classes";

struct OpenModel {
  nn::Module module;
  std::vector<std::string> class_names;
  bool is_multilabel = false;
  int64_t class_dim = 1;
  int64_t window = 0;  // as in a Run
  int64_t sample_rate = 0;
  std::vector<std::string> channels;
  std::function<Tensor(const data::Table& rows)> predict_rows;
  bool takes_rows = false;  // whether only that knows how to make the module's inputs
};

// Calls `open` under the host's options.
stretto_status open_model(const stretto_options* options, stretto_model** model,
                          const std::function<OpenModel()>& open) noexcept;

}  // namespace stretto::detail::c_api
