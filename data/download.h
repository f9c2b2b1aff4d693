#pragma once

#include <map>
#include <string>

namespace stretto::detail {

struct Response {
  long status = 0;
  std::map<std::string, std::string> headers;  // in lower case; across redirects, each one's first
  long long size = -1;                         // of the last one's body, if it says
};

// Fetches a URL into a file, which is whole if the status is 200 or 206, and otherwise removed.
// It follows redirects and proxy and CA variables, and goes on after a broken connection or a busy
// server. Throws if that doesn't help. The token is sent only to the URL's own host.
Response download(const std::string& url, const std::string& path, const std::string& token = "");
// The same with a HEAD request, which fetches no file.
Response download_headers(const std::string& url, const std::string& token);

}  // namespace stretto::detail
