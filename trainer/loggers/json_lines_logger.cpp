#include <cmath>

#include "base/format.h"
#include "stretto/trainer/loggers.h"

namespace stretto {

// It runs for every batch, so the line is written directly and not through a JSON tree.
void JsonLinesLogger::write(const Scalars& record, const Timestamp& time) {
  std::string line = formatted(
      R"({{"batch":{},"epoch":{},"train_s":{:.6f},"wall_s":{:.6f},"data_s":{:.6f},"communication_s":{:.6f})",
      time.batch, time.epoch, time.train_seconds, time.wall_seconds, time.data_seconds,
      time.communication_seconds);
  for (const auto& [name, value] : record)
    line +=
        "," + json_quoted(name) + ":" + (std::isfinite(value) ? formatted("{}", value) : "null");
  append(line + "}\n");
}

}  // namespace stretto
