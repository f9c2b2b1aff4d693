// Applies a finished `tabular` run to new rows, and prints what `stretto predict` prints.
#include <stretto/stretto.h>

#include <iostream>

int main(int argc, char** argv) {
  if (argc != 3) {
    std::cerr << "usage: predict RUN_FOLDER TABLE\n";
    return 2;
  }
  try {
    const stretto::Run run = stretto::load_run(argv[1]);
    for (const stretto::Prediction& prediction : run.predict(argv[2])) {
      std::cout << prediction.label << '\t' << prediction.input << '\n';
    }
  } catch (const stretto::Error& error) {
    std::cerr << error.what() << '\n';
    return 1;
  }
}
