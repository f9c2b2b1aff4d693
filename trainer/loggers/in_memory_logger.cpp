#include "stretto/trainer/loggers.h"

namespace stretto {

std::vector<double> InMemoryLogger::series(const std::string& name) const {
  std::vector<double> values;
  for (const Record& record : records) {
    if (const auto found = record.values.find(name); found != record.values.end())
      values.push_back(found->second);
  }
  return values;
}

}  // namespace stretto
