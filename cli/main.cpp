#include "stretto/cli.h"

int main(int argc, char** argv) {
  return stretto::cli::main(stretto::recipe::builtin_catalogue(), argc, argv);
}
