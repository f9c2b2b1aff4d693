// The `stretto` program as a function. This header needs the `stretto-cli` library.
#pragma once

#include "stretto/recipe/catalogue.h"

namespace stretto::cli {

/// Runs any of the program's commands with this catalogue, and returns the exit status. Unlike the
/// rest of the library it prints, and `train` handles SIGINT and SIGTERM.
int main(const recipe::Catalogue& catalogue, int argc, char** argv);

}  // namespace stretto::cli
