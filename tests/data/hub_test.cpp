#include <filesystem>

#include "base/files.h"
#include "tests/support/server.h"
#include "tests/support/text.h"

namespace stretto::testing {
namespace {

// A repository at the commit "c0ffee", whose files' tags are their names with an "e" in front.
std::string from_files(const std::map<std::string, std::string>& files,
                       const std::string& request) {
  const std::string commit = "X-Repo-Commit: c0ffee\r\n";
  for (const auto& [name, contents] : files) {
    if (contains(request, "/" + name + " "))
      return reply(200, contents, commit + "ETag: W/\"e" + name + "\"\r\n");
  }
  return reply(404, "no such file", commit);
}

struct Client : TemporaryFolder {
  explicit Client(const Server& server) : endpoint("HF_ENDPOINT", server.url) {}

  Variable endpoint;
  Variable home{"HF_HOME", path()};
  Variable cache{"HF_HUB_CACHE", *this / "hub"};
  Variable online{"HF_HUB_OFFLINE", "0"};
  Variable token{"HF_TOKEN", "secret"};
  Variable direct{"no_proxy", "127.0.0.1"};
  std::string model = *this / "hub/models--owner--model";
};

TEST_CASE("a hub model is downloaded once, shards and all, into the standard cache") {
  const Server server([](const std::string& request) {
    if (!request.starts_with("GET /owner/model/resolve/") || !contains(request, "Bearer secret"))
      return reply(401);
    return from_files({{"config.json", "{}"},
                       {"vocab.txt", "a"},
                       {"chat_template.jinja", "template"},
                       {"generation_config.json", "{}"},
                       {"1.safetensors", "one"},
                       {"2.safetensors", "two"},
                       {"model.safetensors.index.json",
                        R"({"weight_map": {"a": "1.safetensors", "b": "2.safetensors"}})"}},
                      request);
  });
  const Client client(server);
  const auto fetch_all = [&] {
    for (const hub::Files files :
         {hub::Files::config, hub::Files::tokenizer, hub::Files::weights, hub::Files::generation})
      CHECK(hub::fetch("owner/model", files) == client.model + "/snapshots/c0ffee");
  };
  fetch_all();
  CHECK(detail::read_file(client.model + "/refs/main") == "c0ffee");
  CHECK(detail::read_file(client.model + "/snapshots/c0ffee/2.safetensors") == "two");
  CHECK(std::filesystem::read_symlink(client.model + "/snapshots/c0ffee/vocab.txt").string() ==
        "../../blobs/evocab.txt");
  CHECK(exists(client.model + "/snapshots/c0ffee/chat_template.jinja"));
  CHECK(exists(client.model + "/snapshots/c0ffee/generation_config.json"));
  const int requests = server.requests;
  fetch_all();
  CHECK(server.requests == requests);

  CHECK_ERROR(hub::fetch("owner/other", hub::Files::config), FileError,
              "answered 401. Check the name, and set HF_TOKEN");
  CHECK_ERROR(hub::fetch("../a/b", hub::Files::config), FileError, "there is no folder '../a/b'");
  const Variable offline("HF_HUB_OFFLINE", "1");
  CHECK_ERROR(hub::fetch("owner/other", hub::Files::config), FileError, "Unset HF_HUB_OFFLINE");
  CHECK(server.requests == requests + 1);
}

TEST_CASE("a download goes on after a busy server and a cut, and tells another host no token") {
  std::atomic<int> attempts = 0;
  std::atomic<bool> saw_token = false;
  const Server storage([&](const std::string& request) {
    saw_token = saw_token || contains(request, "secret");
    if (++attempts == 1) return reply(503, "busy");
    if (contains(request, "Range: bytes=4-"))
      return reply(206, "456789", "Content-Range: bytes 4-9/10\r\n");
    const std::string whole = reply(200, "0123456789");
    return whole.substr(0, whole.size() - 6);
  });
  const Server server([&](const std::string& /*request*/) {
    return reply(302, "moved",
                 "X-Repo-Commit: c0ffee\r\nX-Linked-ETag: \"abc\"\r\nLocation: " + storage.url +
                     "/blob\r\n");
  });
  const Client client(server);
  hub::fetch("owner/model", hub::Files::weights);
  CHECK(detail::read_file(client.model + "/blobs/abc") == "0123456789");
  CHECK(attempts == 3);
  CHECK(!saw_token);
}

TEST_CASE("a download that never ends leaves no file, and a pickle gets advice") {
  const Server server([](const std::string& request) {
    const std::string answer = from_files({{"config.json", "0123456789"}}, request);
    return contains(request, "config.json") ? answer.substr(0, answer.size() - 6) : answer;
  });
  const Client client(server);
  CHECK_ERROR(hub::fetch("owner/model", hub::Files::config), Error, "cannot download");
  for (const auto& entry : std::filesystem::recursive_directory_iterator(client.path()))
    CHECK((entry.is_directory() || entry.path().extension() == ".lock"));
  CHECK_ERROR(hub::fetch("owner/model", hub::Files::weights), FileError, "pytorch_model.bin");
}

TEST_CASE("the token is trimmed, and is withheld if the user says so") {
  std::string seen;
  const Server server([&](const std::string& request) {
    return from_files({{"config.json", "{}"}}, seen = request);
  });
  const Client client(server);
  const Variable padded("HF_TOKEN", " x \n");
  hub::fetch("owner/model", hub::Files::config);
  check_says(seen, "Bearer x\r\n");
  const Variable withheld("HF_HUB_DISABLE_IMPLICIT_TOKEN", "True");
  hub::fetch("owner/other", hub::Files::config);
  CHECK(!contains(seen, "Bearer"));
}

TEST_CASE("a sign-in page is never cached, and a rate limit is waited for or named") {
  const std::vector<std::string> answers{reply(200, "<html>Sign in</html>"),
                                         reply(429, "", "Retry-After: 9000\r\n"),
                                         reply(429, "", "RateLimit: \"api\";r=0;t=1\r\n")};
  std::size_t next = 0;
  const Server server([&](const std::string& request) {
    if (request.starts_with("HEAD")) return from_files({{"config.json", "{}"}}, request);
    return next < answers.size() ? answers[next++] : from_files({{"config.json", "{}"}}, request);
  });
  const Client client(server);
  const Notes notes;
  CHECK_ERROR(hub::fetch("owner/model", hub::Files::config), FileError, "sign-in page");
  CHECK_ERROR(hub::fetch("owner/model", hub::Files::config), Error,
              "rate limit has been reached. Try again in 9000 s");
  CHECK(detail::read_file(hub::fetch("owner/model", hub::Files::config) + "/config.json") == "{}");
  check_says(notes.text, "its rate limit. Trying again in 1 s");
}

TEST_CASE("a mirror may name the commit only in its answer to HEAD") {
  const Server server([](const std::string& request) {
    return request.starts_with("HEAD") ? from_files({{"config.json", "{}"}}, request)
                                       : reply(200, "{}");
  });
  const Client client(server);
  CHECK(hub::fetch("owner/model", hub::Files::config) == client.model + "/snapshots/c0ffee");
}

TEST_CASE("a revision may have slashes, and one that is missing is named") {
  const Server server([](const std::string& request) {
    if (contains(request, "/resolve/refs%2Fpr%2F1/"))
      return from_files({{"config.json", "{}"}}, request);
    return reply(404, "", "X-Error-Code: RevisionNotFound\r\n");
  });
  const Client client(server);
  hub::fetch("owner/model@refs/pr/1", hub::Files::config);
  CHECK(detail::read_file(client.model + "/refs/refs/pr/1") == "c0ffee");
  CHECK_ERROR(hub::fetch("owner/model@v9", hub::Files::config), FileError, "has no revision 'v9'");
  CHECK_ERROR(hub::fetch("owner/model@c0ffee", hub::Files::weights), FileError,
              "has no revision 'c0ffee'");
  CHECK_ERROR(hub::fetch("owner/model@refs/../../x", hub::Files::config), FileError,
              "there is no folder");
}

TEST_CASE("a tokenizer's older files are fetched with it") {
  const Server server([](const std::string& request) {
    return from_files({{"vocab.txt", "[UNK]\n[CLS]\n[SEP]\n"},
                       {"added_tokens.json", R"({"zebra": 3})"},
                       {"special_tokens_map.json", R"({"mask_token": "<blank>"})"}},
                      request);
  });
  const Client client(server);
  CHECK(data::Tokenizer::load(hub::fetch("owner/model", hub::Files::tokenizer))
            .encode({"zebra<blank>"})
            .ids == std::vector<int64_t>{1, 3, 4, 2});
}

}  // namespace
}  // namespace stretto::testing
