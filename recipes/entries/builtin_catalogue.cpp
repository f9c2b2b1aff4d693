#include "recipes/entries/entries.h"

namespace stretto::recipe {

// Registration is an ordinary call, so the linker sees everything that a recipe can reach.
Catalogue builtin_catalogue() {
  Catalogue catalogue;
  for (const auto add :
       {add_recipes, add_table_models, add_small_models, add_vision_models, add_text_models,
        add_image_data, add_table_data, add_text_data, add_word_data, add_pair_data, add_chat_data,
        add_audio, add_series, add_host_data, add_optimizers, add_schedulers, add_algorithms,
        add_listeners})
    add(catalogue);
  return catalogue;
}

}  // namespace stretto::recipe
