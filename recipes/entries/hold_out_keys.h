// The keys that say which samples are held out, for the data sets that can be cross-validated.
#pragma once

#include "base/format.h"
#include "data/tables/split.h"
#include "stretto/base/fields.h"

namespace stretto::recipe {

inline void add_fold_keys(int64_t& folds, int64_t& fold, Fields& list) {
  list.add("folds", folds, "for cross-validation: into how many parts to cut train")
      .within(2, 1000)
      .null_is(0);
  list.add("fold", fold, "and which of them to hold out, counted from 0").at_least(0);
}

inline void check_folds(int64_t folds, int64_t fold, const Setting& eval) {
  if (fold >= std::max<int64_t>(folds, 1))
    fail<ValueError>("data.fold must be below data.folds; got {}.", fold);
  if (folds > 0 && !eval.is_null())
    eval.refuse("left out with folds, which are cut from data.train");
}

// For data that is held in memory.
struct HoldOutKeys {
  Setting train, eval;
  detail::HoldOut part{.fraction = 0.1};
  std::optional<int64_t> max_length;

  void add_to(Fields& list, const char* train_help) {
    list.add("train", train, train_help).required().path();
    list.add("eval", eval, "a file to evaluate on; without it, some of train is held out").path();
    list.add("eval_fraction", part.fraction, "the share to hold out")
        .at_least(0)
        .below(1)
        .may_be_null();
    add_fold_keys(part.folds, part.fold, list);
    list.add("max_length", max_length,
             "the most tokens in a text; by default all that the model takes")
        .at_least(1);
  }

  // The training samples and the held-out ones. `read(path)` gives a file's.
  template <class Read>
  auto split(bool needs_train, Read read) const {
    check_folds(part.folds, part.fold, eval);
    const auto read_file = [&](const Setting& path) {
      return path.naming_errors([&] { return read(path.string()); });
    };
    std::array<decltype(read("")), 2> parts;
    if (!eval.is_null()) {
      if (needs_train) parts[0] = read_file(train);
      parts[1] = read_file(eval);
      return parts;
    }
    auto all = read_file(train);
    const std::vector<bool> marks =
        detail::marks_by_stratum(std::vector<std::uint16_t>(all.size()), part);
    for (std::size_t i = 0; i < all.size(); ++i)
      parts.at(marks[i] ? 1 : 0).push_back(std::move(all[i]));
    return parts;
  }
};

}  // namespace stretto::recipe
