// The keys of the `table` data set, and the rows that they name.
#pragma once

#include "data/tables/reader.h"
#include "data/tables/split.h"
#include "stretto/base/fields.h"
#include "stretto/data/table_encoder.h"

namespace stretto::recipe {

struct TableKeys {
  Setting train, eval;
  detail::HoldOut part{.fraction = 0.2};
  std::optional<int64_t> eval_every;
  bool stratify = false;
  data::TableOptions table;
  std::optional<int64_t> max_length;
  Setting label = Setting::scalar("label");
  Setting types{Setting::Kind::map};
  Setting delimiter = Setting::scalar("auto");
  Setting decimal = Setting::scalar("auto");

  // `table`, with what the Settings above say.
  data::TableOptions options() const;
};

void fields(TableKeys& o, Fields& list);

struct SplitRows {
  detail::Rows train;
  detail::Rows held_out;
};

SplitRows open_tables(const TableKeys& keys, bool needs_train);

// Whether the label is a column's number, in a file whose first row is data.
bool lacks_header(const TableKeys& keys);

}  // namespace stretto::recipe
