// acmd-serve: the publisher's web server. It gets its files and its listening socket from acmd-map, and needs
// no device, no file system and no signing key.
#include <unistd.h>

#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "http/server.h"
#include "io/helper_process.h"
#include "io/stream.h"
#include "map/format/fetch_protocol.h"
#include "map/format/sealing.h"
#include "map/serving/site.h"

namespace acmd::publisher {
namespace {

// A host has one. A cache has more.
constexpr unsigned kConnectionsOfAddress = 256;

HttpResponse response_for(std::string_view path, Bytes content) {
  const char* const type = path == kMetricsFile  ? kMetricsContentType
                           : path == kStatusFile ? "application/json"
                                                 : "application/octet-stream";
  // A head is good for 8 s, of which no cache may use up more than one.
  const char* const caching = path.ends_with(".map") ? "max-age=900, immutable" : "max-age=1";
  return {200,
          {reinterpret_cast<const char*>(content.data()), content.size()},
          {{"Content-Type", type}, {"Cache-Control", caching}}};
}

class Server {
 public:
  Server()
      : publisher_(loop_, {Fd{STDIN_FILENO}}, {.max_input = SiteChange::kMaxSize},
                   {.on_input = [this](Bytes input) { return take_change(input); },
                    .on_closed = [this](Stream::End) { loop_.stop(); }}),
        http_(loop_,
              {quota_.capacity() * 3 / 4, kConnectionsOfAddress,
               std::chrono::milliseconds{map::kVersionTimeoutMs}},
              [this](std::string_view path) { return respond(path); }),
        listener_(loop_, log_, quota_, {Fd{kHelperDescriptor}},
                  [this](Connection connection) { http_.serve(std::move(connection)); }) {}

  void run() { loop_.run(); }

 private:
  struct File {
    std::vector<uint8_t> content;
    absl::flat_hash_map<std::string, HttpResponse> responses;  // By the folder that it was asked for in.
  };

  size_t take_change(Bytes input) {
    const std::optional<SiteChange> change = SiteChange::parse(input);
    if (!change) return 0;
    if (change->content) {
      files_.insert_or_assign(change->path, File{{change->content->begin(), change->content->end()}});
    } else {
      files_.erase(change->path);
    }
    if (const std::string_view secret = secret_of_grant(change->path); !secret.empty()) {
      const std::string folder = map::Seal{secret}.folder();
      secrets_.erase(folder);
      if (change->content) secrets_.emplace(folder, secret);
    }
    heard_ = loop_.scheduler().now();
    return change->size();
  }

  HttpResponse respond(std::string_view path) {
    // The last status would say that all is well.
    if (loop_.scheduler().now() - heard_ > map::kLease) return unavailable_;
    const size_t slash = path.find('/', 1);
    const bool sealed = slash != std::string_view::npos;
    const std::string folder{sealed ? path.substr(1, slash - 1) : ""};
    const auto secret = secrets_.find(folder);
    if (sealed && secret == secrets_.end()) return not_found_;
    const std::optional<SiteRequest> request = SiteRequest::parse(
        sealed ? fmt::format("/{}{}", secret->second, path.substr(slash)) : std::string{path});
    if (!request || request->find_in(files_) == nullptr) return not_found_;

    auto& [content, responses] = files_.at(request->file);
    if (const auto made = responses.find(folder); made != responses.end()) return made->second;
    absl::erase_if(responses, [this](const auto& each) { return !secrets_.contains(each.first); });
    const HttpResponse response =
        response_for(request->file, sealed ? map::Seal{secret->second}.seal(content) : content);
    responses.emplace(folder, response);
    return response;
  }

  EventLoop loop_;
  Log log_{loop_.scheduler(), [](Severity, std::string_view) {}};
  ConnectionQuota quota_{raise_descriptor_limit()};
  absl::flat_hash_map<std::string, File> files_;
  absl::flat_hash_map<std::string, std::string> secrets_;  // Those that have a grant, by their folders.
  HttpResponse not_found_{404,
                          "There is no such file. Hosts learn a map's location from the publisher's port.\n"};
  HttpResponse unavailable_{503, "The publisher is silent.\n"};
  TimePoint heard_ = loop_.scheduler().now();
  Stream publisher_;
  HttpServer http_;
  Listener listener_;
};

}  // namespace
}  // namespace acmd::publisher

int main(int argc, char** /*argv*/) try {
  if (argc != 1 || acmd::local_port(acmd::kHelperDescriptor) == 0) {
    std::fputs("acmd-serve is started by 'acmd-map publish'. See acmd-map(8).\n", stderr);
    return 2;
  }
  if (const auto confined = acmd::become_helper(acmd::kHelperDescriptor); !confined)
    throw std::runtime_error{confined.error()};
  std::signal(SIGPIPE, SIG_IGN);
  acmd::publisher::Server{}.run();
  return EXIT_SUCCESS;
} catch (const std::exception& error) {
  std::fprintf(stderr, "acmd-serve: %s\n", error.what());
  return EXIT_FAILURE;
}
