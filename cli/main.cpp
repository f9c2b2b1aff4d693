#include "stretto/cli.h"

int main(int argc, char** argv) { return stretto::cli::main(argc, argv); }
