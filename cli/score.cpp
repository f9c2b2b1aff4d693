#include "base/files.h"
#include "base/format.h"
#include "cli/commands.h"
#include "cli/output.h"
#include "recipes/run.h"
#include "trainer/checkpoint/records.h"
#include "trainer/checkpoint/snapshots.h"

namespace stretto::cli {

void score(const recipe::Catalogue& catalogue, const RunArguments& arguments) {
  const std::string& folder = arguments.source;
  for (const std::string& text : arguments.overrides) {
    if (text.starts_with("load_path="))
      fail<ValueError>("score takes the run's snapshots. For load_path, use eval.");
  }
  Trainer trainer = recipe::prepare_evaluation(catalogue, folder, arguments.overrides).trainer;
  const std::map<int64_t, std::string> snapshots = detail::list_snapshots(folder);
  if (snapshots.empty())
    fail<FileError>("'{}' has no snapshots. Train with eval_mode=snapshots.", folder);
  std::string lines;
  std::vector<Row> rows(arguments.json ? 0 : 1);
  for (const auto& [batch, path] : snapshots) {
    const detail::Snapshot snapshot = detail::read_snapshot(path);
    trainer.state().model.module.load_state_dict(snapshot.weights);
    detail::Json record = detail::time_as_json(snapshot.time);
    Row& row = rows.emplace_back(Row{{"batch", batch},
                                     {"train_s", snapshot.time.train_seconds},
                                     {"wall_s", snapshot.time.wall_seconds}});
    for (const auto& [name, value] : trainer.eval()) {
      record[name] = value;
      row.emplace_back(name, value);
    }
    lines += detail::dump_json(record) + "\n";
  }
  detail::write_file(folder + "/" + detail::kScoresFile, lines);
  if (const std::optional<Goal> goal = detail::read_goal(folder)) detail::write_goal(folder, *goal);
  if (!arguments.json) rows[0] = headings_of(rows.back());
  print_table(rows, arguments.json);
}

}  // namespace stretto::cli
