// Checks for a table whose rows are one series.
#pragma once

#include "data/tables/reader.h"
#include "stretto/data/table_encoder.h"
#include "stretto/trainer/state.h"

namespace stretto::recipe {

// What a forecast must beat: to repeat each window's last value. Empty for any other task.
Scalars persistence_scores(const data::TableEncoder& encoder, const detail::Rows& rows);
// Judged by the first column of dates, if there is a window.
void warn_unless_in_time_order(const data::TableEncoder& encoder, const detail::Rows& rows);

}  // namespace stretto::recipe
