#include <curl/curl.h>
#include <sys/stat.h>

#include <array>
#include <new>
#include <tuple>

#include "base/time.h"
#include "map/format/fetch_protocol.h"
#include "map/origin/origin.h"

namespace acmd {
namespace {

class WebOrigin final : public Origin {
 public:
  WebOrigin(std::string url, std::string ca_file, std::function<void()> on_silence)
      : url_(std::move(url)), ca_file_(std::move(ca_file)), on_silence_(std::move(on_silence)) {
    if (!url_.ends_with('/')) url_ += '/';
    start_afresh();
  }

  Result<std::vector<uint8_t>> read(const std::string& path, size_t limit, long timeout_ms) override {
    // Its connection, its TLS session and its copy of the authorities would outlast a change to them.
    if (authorities_ != look_at_authorities()) start_afresh();
    const bool kept = std::exchange(used_, true);
    CURL* const curl = curl_.get();
    limit_ = limit;
    curl_easy_setopt(curl, CURLOPT_URL, (url_ + path).c_str());
    curl_easy_setopt(curl, CURLOPT_TIMEOUT_MS, timeout_ms);
    const CURLcode code = perform();
    std::vector<uint8_t> body = std::exchange(body_, {});
    long status = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &status);
    if (status != 0 && status != 200) return fail("the server answers {} for {}", status, path);
    if (code == CURLE_WRITE_ERROR) return fail("{} is longer than {} bytes", path, limit);
    // Where a kept connection has closed, libcurl makes a new one, but reports the old one's error for its
    // failure.
    if (kept && code != CURLE_OK && code != CURLE_OPERATION_TIMEDOUT) {
      start_afresh();
      return read(path, limit, timeout_ms);
    }
    if (code != CURLE_OK) return fail("{}", error_[0] != '\0' ? error_.data() : curl_easy_strerror(code));
    return body;
  }

 private:
  using FileState = std::tuple<ino_t, time_t, long>;

  // Only a wait that ends with nothing to read counts as silence. So a host that is slow to run this process
  // does not make the server look slow.
  CURLcode perform() {
    CURLM* const multi = multi_.get();
    curl_multi_add_handle(multi, curl_.get());
    TimePoint heard = Clock::now();
    for (int running = 0, ready = 0; curl_multi_perform(multi, &running) == CURLM_OK && running > 0;) {
      const auto left = std::chrono::ceil<std::chrono::milliseconds>(heard + map::kSilence - Clock::now());
      curl_multi_poll(multi, nullptr, 0, static_cast<int>(std::max(left, 0ms).count()), &ready);
      if (ready == 0 && Clock::now() < heard + map::kSilence) continue;
      if (ready == 0) on_silence_();
      heard = Clock::now();
    }
    int more = 0;
    const CURLMsg* const outcome = curl_multi_info_read(multi, &more);
    const CURLcode code = outcome != nullptr ? outcome->data.result : CURLE_FAILED_INIT;
    curl_multi_remove_handle(multi, curl_.get());
    return code;
  }

  FileState look_at_authorities() const {
    if (url_.starts_with("http:")) return {};
    const char* const file = ca_file_.empty() ? curl_version_info(CURLVERSION_NOW)->cainfo : ca_file_.c_str();
    struct stat status {};
    if (file == nullptr || ::stat(file, &status) != 0) return {};
    return {status.st_ino, status.st_ctim.tv_sec, status.st_ctim.tv_nsec};
  }

  void start_afresh() {
    authorities_ = look_at_authorities();
    used_ = false;
    curl_.reset(curl_easy_init());
    multi_.reset(curl_multi_init());
    if (!curl_ || !multi_) throw std::bad_alloc{};
    CURL* const curl = curl_.get();
    curl_easy_setopt(curl, CURLOPT_PROTOCOLS, long{CURLPROTO_HTTP | CURLPROTO_HTTPS});
    curl_easy_setopt(curl, CURLOPT_PROXY, "");  // The site's proxy for the internet has no business here.
    curl_easy_setopt(curl, CURLOPT_USERAGENT, "acmd");
    curl_easy_setopt(curl, CURLOPT_FAILONERROR, 1L);
    curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, error_.data());
    curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, &WebOrigin::append);
    curl_easy_setopt(curl, CURLOPT_WRITEDATA, this);
    // With a folder of certificates, libcurl reads the file of them again for each connection. That is too
    // slow for the system's, and right for the site's. And from 8.21, null here means the system's folder,
    // whose authorities would count beside the site's.
    curl_easy_setopt(curl, CURLOPT_CAPATH, ca_file_.empty() ? nullptr : "/dev/null");
    if (!ca_file_.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, ca_file_.c_str());
  }

  static size_t append(char* data, size_t /*one*/, size_t size, void* self) {
    WebOrigin& origin = *static_cast<WebOrigin*>(self);
    if (origin.body_.size() + size > origin.limit_) return 0;
    origin.body_.insert(origin.body_.end(), data, data + size);
    return size;
  }

  std::string url_;
  std::string ca_file_;
  std::function<void()> on_silence_;
  FileState authorities_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::vector<uint8_t> body_;
  size_t limit_ = 0;
  bool used_ = false;
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_{nullptr, curl_multi_cleanup};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> curl_{nullptr, curl_easy_cleanup};
};

}  // namespace

std::unique_ptr<Origin> web_origin(std::string url, std::string ca_file, std::function<void()> on_silence) {
  return std::make_unique<WebOrigin>(std::move(url), std::move(ca_file), std::move(on_silence));
}

}  // namespace acmd
