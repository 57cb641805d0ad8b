// The sockets and port files through which clients find the daemon. librdmacm has its own, which is how the
// daemon knows it, and which are there only while it is not to go through the kernel.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/result.h"
#include "config/configuration.h"
#include "io/files.h"
#include "io/run_dir.h"
#include "server/clients/client_service.h"
#include "server/librdmacm/librdmacm_way.h"
#include "status/findings.h"

namespace acmd {

class ClientSockets {
 public:
  ClientSockets(Log& log, IpStack& ip_stack, ClientService& service, std::string run_dir)
      : log_(log), ip_stack_(ip_stack), service_(service), run_dir_(std::move(run_dir)) {}

  // What librdmacm's way depends on. Once the sockets are open, these choose it anew. Without `host_ips`,
  // those of the last call stay.
  void configure(const Configuration& configuration, std::optional<HostIps> host_ips);
  void set_interfaces(std::vector<InterfaceAddress> interfaces);
  void set_kernel_error(std::string error);

  // Makes the service listen, also on what systemd has passed. `kernel_error` is empty where the kernel can
  // ask us.
  Result<> open(std::vector<Fd> inherited, std::string kernel_error);
  // Removes the files that lead librdmacm here, for good.
  void close();

  const WayChoice& librdmacm() const { return choice_; }
  // Sockets that could not be made, have been removed, or should not be there.
  std::vector<Finding> findings() const;

 private:
  Result<> open_for_tools(std::vector<Fd> inherited);
  Result<> open_for_librdmacm();
  Result<> publish_port(const char* name, uint16_t port, std::vector<OwnedPath>& files) const;
  void listen(ListeningSocket socket, Audience audience);
  void choose_way();

  Log& log_;
  IpStack& ip_stack_;
  ClientService& service_;
  std::string run_dir_;
  std::string folder_ = socket_folder(run_dir_);
  WayFacts facts_;
  WayChoice choice_;
  std::string error_;                          // Why librdmacm's socket could not be made.
  std::map<std::string, ino_t> socket_files_;  // By the paths at which clients look.
  bool open_ = false;
  std::vector<OwnedPath> tool_files_;
  std::vector<OwnedPath> librdmacm_files_;
};

}  // namespace acmd
