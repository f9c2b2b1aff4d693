#pragma once

#include <arpa/inet.h>
#include <sys/socket.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "tests/support/testing.h"

namespace stretto::testing {

// Answers each HTTP request on the loopback address with what a function returns.
class Server {
 public:
  using Handler = std::function<std::string(const std::string& request)>;

  explicit Server(Handler handler) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t size = sizeof address;
    REQUIRE(bind(socket_, reinterpret_cast<sockaddr*>(&address), size) == 0);
    listen(socket_, 4);
    getsockname(socket_, reinterpret_cast<sockaddr*>(&address), &size);
    url = formatted("http://127.0.0.1:{}", ntohs(address.sin_port));
    thread_ = std::thread([this, handler = std::move(handler)] { serve(handler); });
  }
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server() {
    shutdown(socket_, SHUT_RDWR);
    thread_.join();
    close(socket_);
  }

  std::string url;
  std::atomic<int> requests = 0;

 private:
  void serve(const Handler& handler) {
    for (int client = 0; (client = accept(socket_, nullptr, nullptr)) >= 0; close(client)) {
      std::string request;
      for (char letter = 0; !request.ends_with("\r\n\r\n") && recv(client, &letter, 1, 0) == 1;)
        request += letter;
      ++requests;
      const std::string reply = handler(request);
      send(client, reply.data(), reply.size(), MSG_NOSIGNAL);
    }
  }

  int socket_;
  std::thread thread_;
};

inline std::string reply(int status, const std::string& body = "",
                         const std::string& headers = "") {
  return formatted("HTTP/1.1 {} -\r\nConnection: close\r\nContent-Length: {}\r\n{}\r\n{}", status,
                   body.size(), headers, body);
}

}  // namespace stretto::testing
