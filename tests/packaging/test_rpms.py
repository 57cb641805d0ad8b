"""The RPM packages, installed in a private copy of this machine's system."""

import os
import re
import shlex
import subprocess

import pytest
from test_packages import BUILD, CHECKOUT, OUR_UNITS, check_what_comes_with_the_daemon, private_system

needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="a private copy of the system needs root")

OPTION_FILE = "/etc/rdma/ibacm_opts.cfg"
# Unlike Debian's, rdma-core's RPM owns the option file, and rpm takes a package's files away with it.
STOCK_SPEC = f"""
Name: ibacm
Version: 1
Release: 1
Summary: Stand-in
License: none
BuildArch: noarch
%description
%install
mkdir -p %{{buildroot}}/etc/rdma
echo 'sa_depth 1' >%{{buildroot}}{OPTION_FILE}
%files
%config(noreplace) {OPTION_FILE}
"""
# What 'dnf swap' does: one transaction that removes a package by name, and installs a file.
SWAP = """
import os, rpm, sys
transaction, opened = rpm.TransactionSet(), lambda: os.open(sys.argv[2], os.O_RDONLY)
transaction.addErase(sys.argv[1])
transaction.addInstall(transaction.hdrFromFdno(opened()), None, "u")
transaction.order()
sys.exit(transaction.run(lambda why, *_: opened() if why == rpm.RPMCALLBACK_INST_OPEN_FILE else None, None))
"""


@pytest.fixture(scope="module")
def rpms(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rpms")
    subprocess.run([CHECKOUT / "packaging/build-rpms", BUILD, folder], check=True)
    return folder


def test_they_are_the_packages_that_debian_has_and_rpmlint_finds_nothing(rpms):
    debians = re.findall(r"^Package: (\S+)", (CHECKOUT / "packaging/debian/control").read_text(), re.MULTILINE)
    renamed = {"libacmd1": "libacmd", "libacmd-dev": "libacmd-devel"}
    assert {path.name.rsplit("-", 2)[0] for path in rpms.iterdir()} == {renamed.get(name, name) for name in debians}
    lint = subprocess.run(["rpmlint", "--strict", "--config", CHECKOUT / "packaging/rpm/rpmlint.toml", *rpms.iterdir()],
                          capture_output=True, text=True, check=False)
    assert lint.returncode == 0, lint.stdout + lint.stderr


@needs_root
def test_they_take_ibacms_names_run_in_the_lab_and_go_again(rpms, tmp_path_factory):
    with private_system(rpms, tmp_path_factory) as system:
        system.run("rm *.src.rpm; dpkg --purge ibacm; rpm --install --nodeps acmd-[0-9]*.rpm")
        assert system.enabled_units() == set()
        check_what_comes_with_the_daemon(system)
        system.run("rpm --install --nodeps acmd-ibacm-*.rpm acmlab-*.rpm libacmd-*.rpm")
        assert system.enabled_units() == OUR_UNITS
        names = "/usr/sbin/ibacm /lib/systemd/system/ibacm.{service,socket}"
        assert system.run(f"basename -a $(realpath -e {names})").split() == ["acmd", "acmd.service", "acmd.socket"]
        assert "fe80::" in system.run("cd /; acmlab-demo")

        system.run("rpm --erase --nodeps acmd-ibacm acmlab libacmd-devel libacmd acmd")
        assert system.enabled_units() == set()
        assert system.run("find /etc /usr/{sbin,bin,lib,share/doc} -name 'acm[dcl]*' -o -name 'libacmd*'") == ""


@needs_root
def test_the_sites_options_outlast_a_swap_either_way_and_its_units_are_named(rpms, tmp_path_factory):
    with private_system(rpms, tmp_path_factory) as system:
        def swap(old, new):
            return system.run(f"python3 -c {shlex.quote(SWAP)} {old} {new}")

        system.run(f"""rm *.src.rpm; cp /lib/systemd/system/ibacm.socket /etc/systemd/system; dpkg --purge ibacm
            echo {shlex.quote(STOCK_SPEC)} >stock.spec; rpmbuild -bb --define '_rpmdir .' stock.spec
            rpm --install --nodeps noarch/ibacm-*.rpm acmd-[0-9]*.rpm
            echo 'min_mtu 4096' >{OPTION_FILE}; systemctl mask ibacm.service""")
        said = swap("ibacm", "acmd-ibacm-*.rpm")
        assert system.run(f"cat {OPTION_FILE}") == "min_mtu 4096\n"
        assert all(f"/etc/systemd/system/ibacm.{kind} does not apply" in said for kind in ("service", "socket"))

        swap("acmd-ibacm", "noarch/ibacm-*.rpm")
        assert system.run(f"cat {OPTION_FILE}") == "min_mtu 4096\n"

        swap("ibacm", "acmd-ibacm-*.rpm")
        system.run("rpm --reinstall --nodeps acmd-ibacm-*.rpm; rpm --erase acmd-ibacm")
        assert system.run(f"cat {OPTION_FILE}") == "min_mtu 4096\n"


def test_the_socket_unit_has_only_what_selinux_lets_systemd_make():
    """For an unconfined service, RHEL 9's policy allows TCP, UDP and unix sockets (modules/system/init.te)."""
    unit = (CHECKOUT / "packaging/systemd/acmd.socket").read_text()
    assert set(re.findall(r"^Listen\w+", unit, re.MULTILINE)) == {"ListenStream"}
