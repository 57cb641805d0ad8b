# packaging/build-rpms fills in the version, and defines acmd_build to package a finished build tree.
%global build_tree %{?acmd_build}%{!?acmd_build:build}
%global units /usr/lib/systemd/system
%global debug_package %{nil}
%global _build_id_links none
# The lab's preloads are nobody else's libraries.
%global __provides_exclude_from /acmlab/
%bcond_without steering

Name: acmd
Version: @VERSION@
Release: 1%{?dist}
Summary: InfiniBand address and path resolver
License: Apache-2.0
Source0: %{name}-%{version}.tar.gz
# On Rocky 9 and its kin, these need CRB and EPEL.
BuildRequires: cmake >= 3.20
BuildRequires: gcc-c++ >= 11
BuildRequires: ninja-build scdoc flatbuffers-compiler flatbuffers-devel
BuildRequires: abseil-cpp-devel >= 20210324
BuildRequires: cli11-devel >= 2.1
BuildRequires: expected-devel
BuildRequires: fmt-devel >= 8.1
BuildRequires: json-devel >= 3.10
BuildRequires: pkgconfig(libibumad) pkgconfig(libibverbs) pkgconfig(libnl-route-3.0)
BuildRequires: pkgconfig(libcurl) pkgconfig(libseccomp) pkgconfig(libsodium) pkgconfig(libsystemd) pkgconfig(libzstd)
BuildRequires: pkgconfig(libmicrohttpd) >= 0.9.71
%if %{with steering}
BuildRequires: clang pkgconfig(libbpf) >= 1.0
%endif
Requires: acl rdma-core
Requires(post): systemd
Recommends: logrotate

%description
acmd turns host names, IP addresses, GIDs and LIDs into path records for
librdmacm and the kernel, and caches them.

This package has the daemon, acmctl and acmd-map. It starts nothing, and can be
installed beside ibacm. acmd-ibacm puts it in ibacm's place.

%package ibacm
Summary: InfiniBand address and path resolver, in place of ibacm
Requires: acmd = %{version}-%{release}
Requires(pre): acmd
Provides: ibacm
Conflicts: ibacm opa-address-resolution

%description ibacm
This package enables and starts acmd, and gives the names ibacm, ib_acme,
ibacm.service and ibacm.socket. The files in /etc/rdma carry over. acmd loads
no provider plug-ins.

%package -n libacmd
Summary: Client library of the InfiniBand address and path resolver

%description -n libacmd
libacmd asks acmd for paths and for multicast memberships.

%package -n libacmd-devel
Summary: Development files for libacmd
Requires: libacmd = %{version}-%{release}

%description -n libacmd-devel
The header and the manual pages of libacmd, which asks acmd for paths and for
multicast memberships.

%package -n acmlab
Summary: Software fabric for the InfiniBand address and path resolver
Requires: acmd = %{version}-%{release}
Requires: iproute opensm
# EPEL 9 lacks it, so it may have been built by hand.
Recommends: ibsim

%description -n acmlab
acmlab runs programs on the hosts of a simulated InfiniBand fabric that OpenSM
manages, to try acmd and its configuration without hardware.

%prep
%setup -q

%build
%if %{undefined acmd_build}
cmake -S . -B build -G Ninja -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-O2 -DCMAKE_UNITY_BUILD=ON \
  -DACMD_STEERING=%{?with_steering:ON}%{!?with_steering:OFF} \
  -DCMAKE_INSTALL_PREFIX=%{_prefix} -DCMAKE_INSTALL_LIBDIR=%{_lib}
cmake --build build --target packaged
%endif

%install
# Each of CMake's components is a package, which owns the folders that are named for the project.
for component in runtime compat library development lab; do
  DESTDIR=$PWD/parts/$component cmake --install '%{build_tree}' --prefix %{_prefix} --component $component --strip
  find parts/$component -type d -path '*/acm*' -printf '%%%%dir /%%P\n' -o ! -type d -printf '/%%P\n' |
    sed -E 's|^(%{_mandir}/.*)|\1*|' >$component.files
  cp -a parts/$component/. %{buildroot}
done
# rpm looks only into libraries that are executable, and CMake on Debian installs them otherwise.
find %{buildroot} -type f \( -name '*.so' -o -name '*.so.*' \) -exec chmod 755 {} +
install -D -m 644 packaging/logrotate %{buildroot}%{_sysconfdir}/logrotate.d/acmd
ln -s acmd %{buildroot}%{_sbindir}/ibacm
ln -s acmd.8 %{buildroot}%{_mandir}/man8/ibacm.8
# A vendor's openibd stops the unit of this name before it unloads the driver.
ln -s acmd.service %{buildroot}%{units}/ibacm.service
ln -s acmd.socket %{buildroot}%{units}/ibacm.socket

%post
systemd-sysusers acmd.conf || :
acmd-openibd install || :
# Only the service: its clients pass to the next process, and its sockets stay open.
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || :
  [ "$1" -eq 1 ] || systemctl try-restart acmd.service acmd-map.service || :
fi

%preun
if [ "$1" -eq 0 ]; then
  [ ! -d /run/systemd/system ] || systemctl stop acmd.socket acmd.service acmd-map.service || :
  systemctl --quiet disable acmd.service acmd.socket acmd-map.service || :
  acmd-openibd remove || :
fi

%pre ibacm
# Once ibacm.service is another name for acmd.service, systemd would take a running ibacm for acmd.
if [ "$1" -eq 1 ] && [ -d /run/systemd/system ]; then
  # This saves the programs that use ibacm, or refuses the installation.
  acmd-setup stop-ibacm "$(systemctl show --value --property MainPID ibacm.service || echo 0)" || exit 1
  systemctl --quiet stop ibacm.socket ibacm.service 2>/dev/null || :
fi

%post ibacm
# rpm removes ibacm after this, and ibacm then stops and disables the units of its name. So they start last.
[ "$1" -ne 1 ] || touch /run/acmd-ibacm.new

%posttrans ibacm
for unit in /etc/systemd/system/ibacm.service /etc/systemd/system/ibacm.socket; do
  if [ -e "$unit" ] && ! realpath "$unit" | grep -q '/acmd\.[a-z]*$'; then
    echo "acmd-ibacm: $unit does not apply to acmd. Remove it, and manage acmd.${unit##*.} instead." >&2
  fi
done
if [ -e /run/acmd-ibacm.new ]; then
  unlink /run/acmd-ibacm.new
  systemctl --quiet enable acmd.service acmd.socket || :
  if [ -d /run/systemd/system ]; then
    systemctl daemon-reload || :
    systemctl start acmd.socket acmd.service || :
  fi
fi

%preun ibacm
if [ "$1" -eq 0 ]; then
  [ ! -d /run/systemd/system ] || systemctl stop acmd.socket acmd.service || :
  systemctl --quiet disable acmd.service acmd.socket || :
fi

%post -n libacmd -p /sbin/ldconfig

%postun -n libacmd -p /sbin/ldconfig

%files -f runtime.files
%license LICENSE
%config(noreplace) %{_sysconfdir}/logrotate.d/acmd

%files ibacm -f compat.files
# ibacm owns this file. Unless it has a new owner, rpm renames it when ibacm goes, and the site's options are lost.
%ghost %config(noreplace) %attr(644,root,root) %{_sysconfdir}/rdma/ibacm_opts.cfg
%{_sbindir}/ibacm
%{_mandir}/man8/ibacm.8*
%{units}/ibacm.service
%{units}/ibacm.socket

%files -n libacmd -f library.files
%license LICENSE

%files -n libacmd-devel -f development.files

%files -n acmlab -f lab.files
