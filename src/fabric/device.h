// One adapter, opened through libibverbs.
#pragma once

#include <infiniband/verbs.h>

#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "fabric/owned.h"
#include "ib/port.h"

namespace acmd {

// The adapters that there are now. An entry is good for as long as the list.
class DeviceList {
 public:
  static Result<DeviceList> get();
  std::span<ibv_device* const> devices() const { return {list_.get(), size_}; }

 private:
  Owned<ibv_device*, ibv_free_device_list> list_;
  size_t size_ = 0;
};

// libibverbs keeps the name under which it first saw a device, and udev may rename it after that.
std::string current_name(ibv_device* device);

// `port_folder` is the port's in sysfs.
Rate link_rate(const ibv_port_attr& attributes, const std::string& port_folder);

struct SmState {
  Lid master;
  bool runs_here = false;  // An SM has opened the port, be it the master or a standby.
};

// Opening, reading and closing wait for the firmware.
class Device {
 public:
  static Result<Device> open(ibv_device* device);

  // As it was when the device was opened. All else here works after a renaming too.
  const std::string& name() const { return name_; }
  ibv_context* context() const { return context_.get(); }
  const ibv_device_attr& limits() const { return attributes_; }

  // Of an Ethernet port, this gives little more than its state.
  Result<PortInfo> read_port(uint8_t number) const;
  Result<std::vector<PortInfo>> read_ports() const;
  // Far cheaper than read_port(), which asks the firmware for each P_Key. Zeros where it cannot be read.
  SmState read_sm(uint8_t port) const;
  Result<PKey> read_pkey(uint8_t port, int index) const;

 private:
  Result<PKey> read_pkey(const std::string& name_now, uint8_t port, int index) const;
  Result<> read_tables(const ibv_port_attr& attributes, PortInfo& port) const;

  std::string name_;
  Owned<ibv_context, ibv_close_device> context_;
  ibv_device_attr attributes_{};
};

}  // namespace acmd
