#pragma once

namespace stretto::cli {

int main(int argc, char** argv);

}  // namespace stretto::cli
