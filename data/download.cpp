#include "data/download.h"

#include "base/format.h"
#include "build_config.h"

#if STRETTO_HAS_CURL
#include <curl/curl.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>

#include "base/files.h"
#include "data/environment.h"
#include "stretto/tensor/scope.h"

namespace stretto::detail {
namespace {

using namespace std::chrono_literals;

constexpr int kAttempts = 5;
constexpr auto kLongestWait = 300s;  // the hub's rate limits last five minutes
constexpr long kPatienceSeconds = 30;
constexpr curl_off_t kMegabyte = 1'000'000;

bool is_success(long status) { return status == 200 || status == 206; }
bool is_busy(long status) { return status == 408 || status == 429 || status >= 500; }
bool is_lasting(CURLcode code) {
  return code == CURLE_URL_MALFORMAT || code == CURLE_UNSUPPORTED_PROTOCOL ||
         code == CURLE_TOO_MANY_REDIRECTS || code == CURLE_PEER_FAILED_VERIFICATION ||
         code == CURLE_SSL_CACERT_BADFILE;
}

// Without a path, it asks only for the headers.
class Transfer {
 public:
  Transfer(const std::string& url, std::string path, const std::string& token)
      : name_(url.substr(url.rfind('/') + 1)),
        path_(std::move(path)),
        curl_(curl_easy_init(), curl_easy_cleanup) {
    if (!curl_) fail<Error>("libcurl could not start.");
    set(CURLOPT_URL, url.c_str());
    set(CURLOPT_USERAGENT, "stretto/" STRETTO_VERSION);
    set(CURLOPT_FOLLOWLOCATION, 1L);
    set(CURLOPT_MAXREDIRS, 10L);
    set(CURLOPT_NOSIGNAL, 1L);
    set(CURLOPT_NOBODY, path_.empty() ? 1L : 0L);
    set(CURLOPT_CONNECTTIMEOUT, kPatienceSeconds);
    set(CURLOPT_LOW_SPEED_LIMIT, 1L);
    set(CURLOPT_LOW_SPEED_TIME, kPatienceSeconds);
    set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
    set(CURLOPT_HEADERFUNCTION, &forward<&Transfer::on_header>);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, &forward<&Transfer::on_body>);
    set(CURLOPT_WRITEDATA, this);
    if (!token.empty()) {
      set(CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
      set(CURLOPT_XOAUTH2_BEARER, token.c_str());
    }
    if (const std::string file =
            environment({"REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"});
        !file.empty())
      set(CURLOPT_CAINFO, file.c_str());
    if (const std::string folder = environment({"SSL_CERT_DIR"}); !folder.empty())
      set(CURLOPT_CAPATH, folder.c_str());
  }
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() {
    if (!is_whole_) std::remove(path_.c_str());
  }

  // Goes on from what earlier attempts received.
  CURLcode attempt() {
    if (received_ == 0 && !path_.empty()) file_.emplace(path_);
    response = {};
    resumed_at_ = received_;
    set(CURLOPT_RESUME_FROM_LARGE, received_);
    const CURLcode code = curl_easy_perform(curl_.get());
    if (error_) std::rethrow_exception(error_);
    response.status = status();
    if (code == CURLE_RANGE_ERROR && response.status == 200) received_ = 0;
    is_whole_ = code == CURLE_OK && is_success(response.status);
    if (is_whole_ && file_) file_->sync();
    curl_off_t size = -1;
    curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &size);
    response.size = size;
    return code;
  }

  // What Retry-After asks for, or a RateLimit such as "api";r=0;t=55. Zero if neither does.
  std::chrono::seconds requested_wait() const {
    curl_off_t seconds = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RETRY_AFTER, &seconds);
    const auto limit = response.headers.find("ratelimit");
    if (seconds == 0 && response.status == 429 && limit != response.headers.end()) {
      const std::size_t reset = limit->second.find(";t=");
      if (reset != std::string::npos)
        seconds = std::strtoll(&limit->second[reset + 3], nullptr, 10);
    }
    return std::chrono::seconds(std::clamp<curl_off_t>(seconds, 0, 1 << 30));
  }

  Response response;

 private:
  void set(CURLoption option, auto value) { curl_easy_setopt(curl_.get(), option, value); }

  long status() const {
    long code = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  // No exception may pass through libcurl.
  template <void (Transfer::*kHandler)(std::string_view)>
  static std::size_t forward(char* data, std::size_t /*one*/, std::size_t size, void* self) {
    try {
      (static_cast<Transfer*>(self)->*kHandler)({data, size});
      return size;
    } catch (...) {
      static_cast<Transfer*>(self)->error_ = std::current_exception();
      return 0;
    }
  }

  void on_header(std::string_view line) {
    const std::size_t colon = line.find(':');
    const std::size_t first = line.find_first_not_of(": \r\n", colon);
    if (first == std::string_view::npos) return;
    std::string name(line.substr(0, colon));
    for (char& letter : name)
      letter = letter >= 'A' && letter <= 'Z' ? static_cast<char>(letter - 'A' + 'a') : letter;
    if (name == "etag" && status() / 100 == 3) return;  // a redirect's is not the file's
    response.headers.emplace(name, line.substr(first, line.find_last_not_of(" \r\n") + 1 - first));
  }

  void on_body(std::string_view bytes) {
    if (!is_success(status())) return;
    file_->write(bytes);
    curl_off_t total = 0;
    curl_easy_getinfo(curl_.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &total);
    total += resumed_at_;
    const curl_off_t step = std::max(total / 10, 10 * kMegabyte);
    const curl_off_t before = std::exchange(received_, received_ + std::ssize(bytes));
    if (received_ / step > before / step)
      notify(formatted("{}: {} of {} MB", name_, received_ / kMegabyte,
                       std::max(total, received_) / kMegabyte));
  }

  std::string name_;
  std::string path_;
  std::unique_ptr<CURL, void (*)(CURL*)> curl_;
  std::optional<OutputFile> file_;
  curl_off_t received_ = 0;
  curl_off_t resumed_at_ = 0;
  bool is_whole_ = false;
  std::exception_ptr error_;
};

}  // namespace

Response download(const std::string& url, const std::string& path, const std::string& token) {
  Transfer transfer(url, path, token);
  for (int attempt = 1;; ++attempt) {
    const CURLcode code = transfer.attempt();
    const long status = transfer.response.status;
    if (code == CURLE_OK && !is_busy(status)) return transfer.response;
    const std::string cause =
        code == CURLE_OK ? formatted("the server answered {}", status) : curl_easy_strerror(code);
    const std::chrono::seconds wait = transfer.requested_wait();
    if (status == 429 && (attempt == kAttempts || wait > kLongestWait))
      fail<Error>(
          "cannot download {}: the server's rate limit has been reached. Try again {}, or set "
          "HF_TOKEN for a higher one.",
          url, wait > 0s ? formatted("in {} s", wait.count()) : "later");
    if (attempt == kAttempts || is_lasting(code) || wait > kLongestWait)
      fail<Error>(
          "cannot download {}: {}. Check the network and the proxy and CA variables, or name a "
          "local folder.",
          url, cause);
    notify(formatted("{}: {}{}. Trying again{}.", url, cause,
                     status == 429 ? ", its rate limit" : "",
                     wait > 0s ? formatted(" in {} s", wait.count()) : ""));
    std::this_thread::sleep_for(wait + 50ms * (1 << (2 * attempt - 2)));
  }
}

}  // namespace stretto::detail

#else

stretto::detail::Response stretto::detail::download(const std::string& url,
                                                    const std::string& /*path*/,
                                                    const std::string& /*token*/) {
  fail<ValueError>(
      "this build can't download {}. Fetch it another way, or build with -Ddownloads=enabled.",
      url);
}

#endif

stretto::detail::Response stretto::detail::download_headers(const std::string& url,
                                                            const std::string& token) {
  return download(url, "", token);
}
