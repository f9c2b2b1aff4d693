// A file of JSON Lines, JSON or CSV, as a map for each row.
#pragma once

#include <functional>

#include "stretto/base/setting.h"

namespace stretto::detail {

using RecordSink = std::function<void(const Setting& record, std::int64_t line)>;

// A JSON file is any number of values, each a record or a list of them. A list whose first item
// satisfies `is_part` is instead one record. `expected_columns` help to find a CSV file's header.
void read_records(const std::string& path, const std::vector<std::string>& expected_columns,
                  bool (*is_part)(const Setting& item), const RecordSink& sink);

}  // namespace stretto::detail
