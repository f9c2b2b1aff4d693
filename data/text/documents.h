// Reads a corpus's files a piece at a time.
#pragma once

#include <functional>
#include <string>
#include <vector>

namespace stretto::detail {

// The files that paths, folders and patterns name. Each one's are sorted.
std::vector<std::string> corpus_files(const std::vector<std::string>& paths);

// A long document comes in several pieces, cut where that changes no token.
using PieceSink = std::function<void(std::string text, bool ends_document)>;

// Returns whether the file has fields: whether it is JSON Lines or a table, and not plain text.
bool read_documents(const std::string& path, const std::string& field, const PieceSink& sink);

}  // namespace stretto::detail
