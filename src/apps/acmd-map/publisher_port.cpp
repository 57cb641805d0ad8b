#include "apps/acmd-map/publisher_port.h"

#include <absl/strings/ascii.h>

#include <cstdio>

#include "apps/acmd-map/folder.h"
#include "base/number.h"

namespace acmd::publisher {
namespace {

// Puts the key into each request's header.
class KeyedLink final : public SaLink {
 public:
  KeyedLink(std::unique_ptr<SaLink> link, const uint64_t& key) : link_(std::move(link)), key_(key) {}

  void send(const PortInfo& port, Bytes message, Duration timeout) override {
    constexpr size_t kKeyOffset = 36;
    std::vector<uint8_t> keyed(message.begin(), message.end());
    store_be(keyed, kKeyOffset, key_);
    link_->send(port, keyed, timeout);
  }
  bool accept_reports() override { return link_->accept_reports(); }

 private:
  std::unique_ptr<SaLink> link_;
  const uint64_t& key_;
};

void write_line(Severity severity, std::string_view line) {
  const char* const label = severity == Severity::error     ? "error: "
                            : severity == Severity::warning ? "warning: "
                                                            : "";
  std::fputs(fmt::format("acmd-map: {}{}\n", label, line).c_str(), stderr);
}

}  // namespace

Result<uint64_t> read_sa_key(const std::string& path) {
  if (path.empty()) return 0;
  const auto file = read_whole(path, 4096);
  if (!file) return tl::unexpected(file.error());
  std::string text(file->begin(), file->end());
  if (text.starts_with("\xEF\xBB\xBF")) text.erase(0, 3);
  absl::StripAsciiWhitespace(&text);
  // The message must not show what may be the key.
  const auto key =
      text.starts_with("0x") || text.starts_with("0X") ? parse_number<uint64_t>(text) : std::nullopt;
  if (!key) return fail("{} must hold the SA key alone, in hexadecimal after 0x", printable(path));
  return *key;
}

PublisherPort::PublisherPort(std::string port_name, uint64_t sa_key)
    : port_name_(std::move(port_name)),
      sa_key_(sa_key),
      log_(loop_.scheduler(), write_line),
      env_{loop_.scheduler(), log_},
      adapters_(loop_, log_) {}

void PublisherPort::start(Hooks hooks) {
  hooks_ = std::move(hooks);
  adapters_.start({.update_port = [this](const PortInfo& info, PortEvent event) { update(info, event); },
                   .remove_device = [this](std::string_view device) { remove(device); }});
}

std::string PublisherPort::why_no_port() const {
  if (port_name_.empty()) return "no InfiniBand port is active";
  return fmt::format("there is no active InfiniBand port {}", printable(port_name_));
}

void PublisherPort::want_traps(bool wanted) {
  env_.options.sa_traps = wanted;
  if (port_) port_->apply_options();
  if (port_ && wanted && std::exchange(rejoin_due_, false)) port_->rejoin();
}

PublisherPort::Sm PublisherPort::follow_sm() {
  for (const auto& [id, info] : std::map{ports_}) {
    if (info.active() && (adapters_.runs_sm(id, info.sm_lid) || info.has_lid(info.sm_lid)))
      with_sm_.insert(id);
  }
  const auto has_sm = [this](const auto& each) {
    return each.second.active() && with_sm_.contains(each.first);
  };
  if (const auto other = std::ranges::find_if(ports_, has_sm);
      !named_ && port_ && !with_sm_.contains(port_->info().id) && other != ports_.end()) {
    drop_port();
    port_name_.clear();
    update(other->second, PortEvent::changed);
  }
  if (!port_ || !with_sm_.contains(port_->info().id)) return Sm::none;
  return port_->info().has_lid(port_->info().sm_lid) ? Sm::master : Sm::standby;
}

void PublisherPort::update(const PortInfo& info, PortEvent event) {
  if (info.infiniband) ports_[info.id] = info;
  if (!port_) {
    const std::string name = fmt::format("{}/{}", info.id.device, info.id.number);
    if (!info.active() || (!port_name_.empty() && port_name_ != name && port_name_ != info.id.device)) return;
    port_name_ = name;  // Another port may lead to another fabric.
    port_.emplace(env_, static_cast<Fabric&>(*this), info);
  }
  if (info.id != port_->info().id) return;
  rejoin_due_ = port_->update(info, event).rejoin || rejoin_due_;
  if (env_.options.sa_traps && std::exchange(rejoin_due_, false)) port_->rejoin();
  if (std::exchange(usable_, true)) return hooks_.on_change(event);
  hooks_.on_port();
}

void PublisherPort::remove(std::string_view device) {
  std::erase_if(ports_, [device](const auto& each) { return each.first.device == device; });
  if (port_ && port_->info().id.device == device) drop_port();
}

void PublisherPort::drop_port() {
  usable_ = false;
  hooks_.on_port();
  port_.reset();
}

Result<std::unique_ptr<SaLink>> PublisherPort::open_sa_link(const PortId& port, SaLink::Receiver receiver) {
  auto link = adapters_.open_sa_link(port, [this, receive = std::move(receiver)](Bytes bytes, Lid sender) {
    receive(bytes, sender);
    // What a trap says does not matter: it only brings the next look forward.
    const std::optional<SaMessage> message = SaMessage::parse(bytes);
    if (message && message->header.method == SaMethod::report) hooks_.on_trap();
  });
  if (!link) return link;
  return std::make_unique<KeyedLink>(std::move(*link), sa_key_);
}

Result<std::unique_ptr<ProbeLink>> PublisherPort::open_probe_link(const PortId& port,
                                                                  ProbeLink::Receiver receiver) {
  return adapters_.open_probe_link(port, std::move(receiver));
}

Result<std::unique_ptr<PeerLink>> PublisherPort::open_peer_link(const PortId& port,
                                                                const PeerLink::Settings& settings,
                                                                PeerLink::Receiver receiver) {
  return adapters_.open_peer_link(port, settings, std::move(receiver));
}

}  // namespace acmd::publisher
